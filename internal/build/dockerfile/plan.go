//go:build linux

package dockerfile

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/parser"
	"github.com/moby/buildkit/frontend/dockerfile/shell"

	"github.com/hotcell-sandbox/hotcell/internal/build"
)

// A Plan is a Dockerfile's steps on one base, and in one context.
type Plan struct {
	build.Recipe
	// Notices say what is passed over.
	Notices []string

	file    *File
	context *Context
	// sources are those of each COPY, by its FilesHash.
	sources map[string][]source
	// These are as the instructions so far have left them.
	env, args, shell []string
}

// Plan settles every step, given the base's variables. So a mistake is found before any is run.
func (f *File) Plan(baseEnv []string, context *Context) (*Plan, error) {
	p := &Plan{
		Recipe: build.Recipe{Dockerfile: true}, file: f, context: context, sources: map[string][]source{},
		env: append([]string{build.DefaultPath}, baseEnv...), shell: []string{"/bin/sh", "-c"},
	}
	for _, node := range f.stage {
		if err := p.add(node); err != nil {
			return nil, onLine(node.StartLine, err)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(f.given)) {
		if !f.declared[name] {
			p.Notices = append(p.Notices, fmt.Sprintf("--build-arg %s is not used: declare it with ARG %[1]s", name))
		}
	}
	return p, p.Check()
}

// Files is [build.Builder.Files].
func (p *Plan) Files(hash string) (io.ReadCloser, error) {
	archive, w := io.Pipe()
	go func() { w.CloseWithError(p.context.pack(w, p.sources[hash])) }()
	return archive, nil
}

func (p *Plan) add(node *parser.Node) (err error) {
	step, words := build.Step{Type: node.Value, Line: node.StartLine, Text: node.Original}, arguments(node)
	switch node.Value {
	case "ARG":
		p.args, err = p.file.declare(node, p.args, p.env)
		return err
	case "SHELL":
		if p.shell = words; !node.Attributes["json"] {
			return errors.New(`SHELL takes a list in JSON, such as ["/bin/bash", "-c"]`)
		}
		return nil
	case "RUN":
		err = p.run(node, &step)
	case "COPY", "ADD":
		err = p.copy(node, &step)
	case "ENV":
		err = p.setEnv(words, &step)
	case "USER", "WORKDIR":
		step.Args, err = p.expand(words...)
	default:
		p.Notices = append(p.Notices, fmt.Sprintf("line %d: passing over %s: %s", node.StartLine, node.Value, whyUnused(node.Value)))
		return nil
	}
	p.Steps = append(p.Steps, step)
	return err
}

func (p *Plan) expand(words ...string) ([]string, error) {
	return p.file.expand(slices.Concat(p.args, p.env), words...)
}

// setEnv takes a name, a value and their separator in turn.
func (p *Plan) setEnv(words []string, step *build.Step) error {
	words, err := p.expand(words...)
	for three := range slices.Chunk(words, 3) {
		step.Args, p.env = append(step.Args, three[:2]...), build.WithVariable(p.env, three[0], three[1])
	}
	return err
}

func (p *Plan) run(node *parser.Node, step *build.Step) error {
	env := shell.EnvsFromSlice(p.env)
	step.Env = slices.DeleteFunc(slices.Clone(p.args), func(arg string) bool {
		name, _, _ := strings.Cut(arg, "=")
		_, hidden := env.Get(name)
		return hidden
	})
	if node.Attributes["json"] {
		step.Args = arguments(node)
		return nil
	}
	script := node.Next.Value
	// A here-document on its own is the script. Any other is the shell's business.
	if alone, _ := parser.ParseHeredoc(script); alone != nil && len(node.Heredocs) == 1 {
		if script = node.Heredocs[0].Content; alone.Chomp {
			script = parser.ChompHeredocContent(script)
		}
		if strings.HasPrefix(script, "#!") {
			return errors.New("a here-document that starts with #! is not supported: name the program, as in RUN python3 <<EOF")
		}
	} else {
		for _, document := range node.Heredocs {
			script += "\n" + document.Content + document.Name
		}
	}
	step.Args = append(slices.Clone(p.shell), script)
	return nil
}

func (p *Plan) copy(node *parser.Node, step *build.Step) error {
	words, err := p.expand(append([]string{flag(node, "chown"), flag(node, "chmod")}, arguments(node)...)...)
	if err != nil {
		return err
	} else if len(words) < 4 {
		return fmt.Errorf("%s takes a source and a destination", node.Value)
	}
	owner, mode, patterns, dest := words[0], words[1], words[2:len(words)-1], words[len(words)-1]
	var sources []source
	for _, pattern := range patterns {
		if strings.Contains(pattern, "://") || strings.HasPrefix(pattern, "git@") {
			return fmt.Errorf("%s of a URL is not supported: fetch it in a RUN, and pass --allow for its host", node.Value)
		}
		matches, err := p.context.match(pattern)
		if err != nil {
			return err
		}
		sources = append(sources, matches...)
	}
	if len(sources) == 0 {
		return fmt.Errorf("nothing in the context matches %.200s: check that, and .dockerignore", strings.Join(patterns, " "))
	}
	for _, s := range sources {
		if node.Value == "ADD" && !s.folder && p.context.isArchive(s.path) {
			return fmt.Errorf("ADD would unpack %.200s, which is not supported: COPY it, and unpack it in a RUN", s.name)
		}
	}
	// The archive is laid out as the destination is to be.
	from := "."
	if len(sources) == 1 && !sources[0].folder {
		from = sources[0].name
	}
	step.Type, step.Args, step.FilesHash = build.Copy, []string{from, dest, owner, mode}, fmt.Sprintf("%064x", len(p.Steps))
	p.sources[step.FilesHash] = sources
	return nil
}
