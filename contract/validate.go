package contract

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"
)

// Bounds on a contract, each well above real use.
const (
	maxInputs   = 256
	maxExports  = 256
	maxExcludes = 256
	maxTools    = 16
	maxPreloads = 64
	maxEnvVars  = 4096

	maxPathBytes   = 4095      // PATH_MAX, less the NUL that ends a path.
	maxStringBytes = 128 << 10 // MAX_ARG_STRLEN, which counts the NUL too.
	maxExecBytes   = 1 << 20   // Half of what execve takes with the usual stack.
)

// Validate reports the first way in which the contract is not well formed. It
// opens no file: whether an input exists, or a tier can enforce the contract,
// is found out later.
func (c *Contract) Validate() error {
	for _, check := range [...]func() error{
		c.validateNames,
		c.validateCounts,
		c.validateCommand,
		c.validateEnv,
		c.validateExecSize,
		c.validateTools,
		c.validatePreload,
		func() error { return validateInputs(c.Input) },
		c.validateWorkspace,
		c.validateExports,
		c.validateNetwork,
		c.validateSecrets,
		c.validateGrants,
		c.Limits.validate,
	} {
		if err := check(); err != nil {
			return err
		}
	}
	return nil
}

func (c *Contract) validateNames() error {
	if err := checkVersion(int64(cmp.Or(c.Version, Version))); err != nil {
		return err
	}
	if err := checkString(c.Image, maxPathBytes); err != nil {
		return fmt.Errorf("the image %w", err)
	}
	return cmp.Or(
		checkName("tier", cmp.Or(c.Tier, Container), tiers),
		checkName("user", cmp.Or(c.User, Unprivileged), users),
	)
}

func checkVersion(version int64) error {
	switch {
	case version > Version:
		return fmt.Errorf("the contract is version %d, and this program reads up to %d; upgrade hotcell", version, Version)
	case version < 1:
		return fmt.Errorf("there is no contract version %d; write %d or leave it out", version, Version)
	}
	return nil
}

func (c *Contract) validateCounts() error {
	return cmp.Or(
		checkCount("inputs", len(c.Input), maxInputs, "name a folder that holds them"),
		checkCount("exports", len(c.Export), maxExports, "name a folder or a glob"),
		checkCount("excludes", len(c.Exclude), maxExcludes, "name a folder or a glob"),
		checkCount("tools", len(c.Tool), maxTools, "use an image that has them"),
		checkCount("modules to preload", len(c.Preload), maxPreloads, "name one that imports the others"),
		checkCount("env variables", len(c.Env), maxEnvVars, "pass the data as an input"),
	)
}

func checkCount(what string, count, most int, fix string) error {
	if count > most {
		return fmt.Errorf("there are %d %s, and the most is %d; %s", count, what, most, fix)
	}
	return nil
}

func (c *Contract) validateCommand() error {
	if len(c.Command) == 0 {
		return errors.New("there is no command; name a program to run")
	}
	if c.Command[0] == "" {
		return errors.New("the command's first word is empty; name a program to run")
	}
	for i, arg := range c.Command {
		if err := checkString(arg, maxStringBytes-1); err != nil {
			return fmt.Errorf("word %d of the command %w", i+1, err)
		}
	}
	return nil
}

// validateEnv never repeats a value, which may be a secret.
func (c *Contract) validateEnv() error {
	for _, name := range slices.Sorted(maps.Keys(c.Env)) {
		if name == "" {
			return errors.New("an env variable has no name; write NAME=VALUE")
		}
		if before, _, found := strings.Cut(name, "="); found {
			return fmt.Errorf("the env name that starts %s has an =; give the name and the value apart", quote(before))
		}
		if err := checkString(name+"="+c.Env[name], maxStringBytes-1); err != nil {
			return fmt.Errorf("env variable %s %w", quote(name), err)
		}
	}
	return nil
}

func (c *Contract) validateExecSize() error {
	total := 0
	for _, arg := range c.Command {
		total += len(arg) + len("\x00")
	}
	for name, value := range c.Env {
		total += len(name) + len(value) + len("=\x00")
	}
	if total > maxExecBytes {
		return fmt.Errorf("the command and env take %d bytes, and the most is %s; pass the data as an input or on stdin",
			total, Size(maxExecBytes))
	}
	return nil
}

func (c *Contract) validateTools() error {
	if len(c.Tool) > 0 && !c.onHostImage() {
		return fmt.Errorf("a tool is lent with the host's libraries, which image %s lacks; use the host image, or one that has the tool", quote(c.Image))
	}
	for _, tool := range c.Tool {
		if err := checkFilled(tool, maxPathBytes); err != nil {
			return fmt.Errorf("tool %s %w", quote(tool), err)
		}
	}
	return nil
}

func (c *Contract) validatePreload() error {
	const most = 255
	for _, module := range c.Preload {
		if len(module) > most || slices.ContainsFunc(strings.Split(module, "."), notIdentifier) {
			return fmt.Errorf("preload %s is not the name of a module; write it as after `import`, such as sklearn.svm", quote(module))
		}
	}
	return nil
}

func notIdentifier(name string) bool {
	return name == "" || name[0] <= '9' || strings.ContainsFunc(name, func(r rune) bool {
		return r != '_' && (r > unicode.MaxASCII || !unicode.IsLetter(r) && !unicode.IsDigit(r))
	})
}

func (c *Contract) validateExports() error {
	for _, export := range c.Export {
		if err := validateExport(export); err != nil {
			return fmt.Errorf("export %s: %w", quote(export), err)
		}
	}
	return nil
}

// checkString refuses what the kernel cannot take as a string. Its error
// continues a sentence whose subject the caller gives.
func checkString(s string, most int) error {
	switch {
	case len(s) > most:
		return fmt.Errorf("is %d bytes long; shorten it to %d", len(s), most)
	case strings.Contains(s, "\x00"):
		return errors.New("has a NUL byte; remove it")
	}
	return nil
}

// checkFilled is checkString for a string that cannot be empty.
func checkFilled(s string, most int) error {
	if s == "" {
		return errors.New("is empty; fill it in or leave it out")
	}
	return checkString(s, most)
}
