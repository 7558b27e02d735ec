package contract

import (
	"cmp"
	"encoding"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/hotcell-sandbox/hotcell/internal/document"
)

const (
	maxOperations    = 256
	maxOperationName = 64
	maxSubjectBytes  = 256
)

// A Grant bounds a sandbox's hold on one secret or operation. For an operation it can only
// lower what the operator has declared. A zero field asks for the default.
type Grant struct {
	// Lifetime counts from the sandbox's start. A secret's default is the sandbox's own life.
	Lifetime Duration `json:"lifetime,omitempty" toml:"lifetime,omitempty"`
	// Uses counts calls of an operation, or requests that carry a secret. A secret's default is no bound.
	Uses Count `json:"uses,omitempty" toml:"uses,omitempty"`
}

// CheckOperation refuses what cannot name an operation.
func CheckOperation(name string) error {
	const letters = "abcdefghijklmnopqrstuvwxyz"
	if name == "" || len(name) > maxOperationName || !strings.Contains(letters, name[:1]) || strings.Trim(name, letters+"0123456789-_") != "" {
		return fmt.Errorf("%s cannot name an operation; use up to %d lower-case letters, and after the first also digits, - and _", quote(name), maxOperationName)
	}
	return nil
}

func (c *Contract) validateGrants() error {
	if err := cmp.Or(checkCount("operations", len(c.Operation), maxOperations, "list only those that the sandbox needs"), checkSubject(c.Subject)); err != nil {
		return err
	}
	held := map[string]bool{}
	for _, rule := range c.Network.Allow {
		held[rule.Secret] = rule.Secret != ""
	}
	for _, name := range c.Operation {
		if err := CheckOperation(name); err != nil {
			return err
		} else if held[name] {
			return fmt.Errorf("%s is listed twice, or names both an operation and a secret; keep one", name)
		}
		held[name] = true
	}
	for _, name := range slices.Sorted(maps.Keys(c.Grant)) {
		if grant := c.Grant[name]; !held[name] {
			return fmt.Errorf("grant %s bounds nothing; name one of the contract's operations, or a secret that a rule uses", quote(name))
		} else if grant.Lifetime < None || grant.Uses < None {
			return fmt.Errorf("grant %s has a value below zero; write one above zero, or none for no bound", quote(name))
		}
	}
	return nil
}

func checkSubject(subject string) error {
	if len(subject) > maxSubjectBytes || !utf8.ValidString(subject) || subject != strings.TrimSpace(subject) ||
		strings.ContainsFunc(subject, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return errors.New("a subject is up to 256 bytes of printable text, with no space around it; use the id that the provider knows")
	}
	return nil
}

func (c *Contract) decodeGrant(table *document.Node) error {
	name := grantPrefix + table.Key
	if slices.Contains(grantKeys, table.Key) && table.Kind != document.Table {
		return document.ErrorAt(table.Offset, "%s is of no secret or operation; put it under [grant.NAME]", name)
	}
	var grant Grant
	err := table.EachMember(name, func(n *document.Node) error {
		into := map[string]encoding.TextUnmarshaler{"lifetime": &grant.Lifetime, "uses": &grant.Uses}[n.Key]
		if into == nil {
			return unknownKey(n, name+".")
		}
		return n.Quantity(name+"."+n.Key, into)
	})
	if c.Grant == nil {
		c.Grant = map[string]Grant{}
	}
	c.Grant[table.Key] = grant
	return err
}
