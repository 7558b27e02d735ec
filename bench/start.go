//go:build linux

package main

// start times whole commands that run `true`, from exec to exit. It is the first column of
// [suite.tiers] for the fastest few, which is quick enough to repeat while one tunes the start.
func (b *suite) start() error {
	runc, err := b.runcTrue()
	if err != nil {
		return err
	}
	crun, err := b.ociLine("crun", "true")
	if err != nil {
		return err
	}
	commands := []command{
		runc,
		{name: "crun, no cgroup, no seccomp", argv: crun},
		bwrapTrue(),
		{name: "hotcell, every default control", argv: []string{b.hotcell, "run", "--", "true"}},
		{name: "hotcell `--tier process`", argv: []string{b.hotcell, "run", "--tier", "process", "--", "true"}},
	}
	if b.before != "" {
		commands = append(commands,
			command{name: "hotcell before, every default control", argv: []string{b.before, "run", "--", "true"}},
			command{name: "hotcell before, `--tier process`", argv: []string{b.before, "run", "--tier", "process", "--", "true"}})
	}
	return compare("Start and exit of `true`", "runc", b.runs, commands)
}
