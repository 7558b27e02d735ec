package config

import (
	"strings"

	"github.com/spf13/pflag"
)

// Flags holds the settings that a command line has given.
type Flags struct{ given []value }

// Register adds a flag for each setting at the top of the file.
func (f *Flags) Register(set *pflag.FlagSet) {
	set.SortFlags = false
	for _, row := range settings() {
		if strings.Contains(row.name, ".") {
			continue
		}
		added := set.VarPF(flagValue{f, &row}, row.name, "", row.usage)
		if row.shape == boolean {
			added.NoOptDefVal = "true"
		}
	}
}

func (f *Flags) values() []value {
	if f == nil {
		return nil
	}
	return f.given
}

type flagValue struct {
	flags *Flags
	row   *setting
}

func (v flagValue) String() string { return v.row.initial }

func (v flagValue) Type() string {
	if v.row.shape == boolean {
		return "bool"
	}
	return "value"
}

func (v flagValue) Set(text string) error {
	v.flags.given = append(v.flags.given, value{setting: v.row, text: text})
	return nil
}

func nameOf(pair string) string {
	name, _, _ := strings.Cut(pair, "=")
	return name
}
