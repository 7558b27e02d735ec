package contract

import (
	"fmt"
	"slices"
	"strings"
)

var (
	tiers = []Tier{Process, Container, GVisor, MicroVM, WASM, Pod}
	users = []User{Unprivileged, Root}
)

// Tiers returns every tier that a contract may name, whether or not this host has it.
func Tiers() []Tier { return slices.Clone(tiers) }

// String returns the tier's name.
func (t Tier) String() string { return string(t) }

// MarshalText returns the tier's name.
func (t Tier) MarshalText() ([]byte, error) { return []byte(t), nil }

// UnmarshalText reads a tier's name in any letter case.
func (t *Tier) UnmarshalText(text []byte) error { return setName(t, "tier", text, tiers) }

// String returns the account's name.
func (u User) String() string { return string(u) }

// MarshalText returns the account's name.
func (u User) MarshalText() ([]byte, error) { return []byte(u), nil }

// UnmarshalText reads an account's name in any letter case.
func (u *User) UnmarshalText(text []byte) error { return setName(u, "user", text, users) }

func setName[T ~string](into *T, what string, text []byte, known []T) error {
	name := T(strings.ToLower(strings.TrimSpace(string(text))))
	if err := checkName(what, name, known); err != nil {
		return err
	}
	*into = name
	return nil
}

func checkName[T ~string](what string, name T, known []T) error {
	if slices.Contains(known, name) {
		return nil
	}
	return fmt.Errorf("unknown %s %s; use %s", what, quote(string(name)), oneOf(known))
}
