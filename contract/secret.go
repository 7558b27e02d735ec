package contract

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

const (
	maxSecrets      = 64
	maxHeaders      = 32
	maxCommandWords = 256

	wordBytes = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_"
)

// transportHeaders route or frame a request, or end at the next hop.
var transportHeaders = []string{
	"host", "content-length", "connection", "keep-alive", "proxy-authenticate", "proxy-authorization",
	"proxy-connection", "te", "trailer", "transfer-encoding", "upgrade",
}

func (c *Contract) validateSecrets() error {
	used := map[string]bool{}
	for _, rule := range c.Network.Allow {
		if rule.Secret == "" {
			continue
		}
		if _, set := c.Env[rule.Secret]; set {
			return fmt.Errorf("%s is a secret, and env sets it too; remove it from env, since it holds a placeholder inside", rule.Secret)
		}
		used[rule.Secret] = true
	}
	if err := checkCount("secrets", len(used), maxSecrets, "use fewer"); err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(c.Secret)) {
		if err := c.Secret[name].validate(name); err != nil {
			return err
		}
		if !used[name] {
			return fmt.Errorf("no rule uses secret.%s; add secret = %[1]q to a rule, or pass --secret %[1]s@HOST", name)
		}
	}
	return nil
}

func (s Secret) validate(name string) error {
	if err := checkVariable(name); err != nil {
		return fmt.Errorf("a key in secret %w", err)
	}
	if err := cmp.Or(s.validateSource(), checkList("headers", s.Headers, maxHeaders, "the usual ones", checkHeader)); err != nil {
		return fmt.Errorf("secret.%s: %w", name, err)
	}
	return nil
}

func (s Secret) validateSource() error {
	sources := slices.DeleteFunc([]bool{s.Env != "", s.File != "", s.Command != nil, s.Issue != nil}, func(set bool) bool { return !set })
	switch {
	case len(sources) > 1:
		return errors.New("there is more than one source; keep one of env, file, command and issue")
	case (s.Issue == nil) != (s.Revoke == nil):
		return errors.New("issue and revoke go together; name both commands, or use command for a value that is not revoked")
	case s.Env != "":
		if err := checkVariable(s.Env); err != nil {
			return fmt.Errorf("env %w", err)
		}
	case s.File != "":
		if err := checkString(s.File, maxPathBytes); err != nil {
			return fmt.Errorf("file %w", err)
		}
	}
	return cmp.Or(checkHostCommand("command", s.Command), checkHostCommand("issue", s.Issue), checkHostCommand("revoke", s.Revoke))
}

func checkHostCommand(key string, words []string) error {
	if words != nil && (len(words) == 0 || words[0] == "") {
		return fmt.Errorf("%s names no program; name one, or leave the key out", key)
	}
	return checkList("words in "+key, words, maxCommandWords, "", func(word string) error {
		if err := checkString(word, maxPathBytes); err != nil {
			return fmt.Errorf("a word of %s %w", key, err)
		}
		return nil
	})
}

// checkVariable never repeats the name, since a wrong one is often the value. Its
// error continues a sentence whose subject the caller gives.
func checkVariable(name string) error {
	if name == "" || len(name) > maxTokenBytes || strings.TrimLeft(name, wordBytes) != "" || (name[0] >= '0' && name[0] <= '9') {
		return errors.New("is not a variable's name; write one such as API_TOKEN, without a $, and never the value")
	}
	return nil
}

func checkHeader(name string) error {
	switch {
	case !isToken(name):
		return errors.New("an item of headers is not a header's name; write one such as X-Api-Key, with no colon or value")
	case slices.Contains(transportHeaders, strings.ToLower(name)):
		return fmt.Errorf("the header %s belongs to the connection and cannot hold a secret; name another", name)
	}
	return nil
}
