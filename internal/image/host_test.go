package image

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

var bundle = strings.Repeat("certificate\n", 1000)

func (tr tree) host() *Layout {
	tr.t.Helper()
	l, err := hostUnder(tr.root, Account{Home: "/home/user"})
	tr.must(err)
	checkShape(tr.t, l)
	return l
}

func TestHostOnEachDistribution(t *testing.T) {
	tests := map[string]struct {
		host files
		want []string
	}{
		"debian": {files{
			"bin": "-> usr/bin", "usr/bin/mawk": elf, "usr/bin/awk": "-> /etc/alternatives/awk",
			"etc/alternatives/awk": "-> /usr/bin/mawk",
			"usr/lib/os-release":   "ID=debian", "etc/os-release": "-> ../usr/lib/os-release",
			"etc/ssl/certs/ca-certificates.crt": bundle, "etc/python3.11/sitecustomize.py": "pass",
			"etc/java-17-openjdk/security/java.security": "x", "etc/R/Renviron": "x",
		}, []string{
			"/bin/awk", "/etc/os-release", "/etc/ssl/certs/ca-certificates.crt", "/etc/R/Renviron",
			"/etc/python3.11/sitecustomize.py", "/etc/java-17-openjdk/security/java.security",
		}},
		"fedora": {files{
			"lib64": "-> usr/lib64", "usr/lib64/libc.so.6": elf, "etc/ssl/certs": "-> ../pki/tls/certs",
			"etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem": bundle,
			"etc/pki/tls/cert.pem":                             "-> /etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
			"etc/pki/tls/certs/ca-bundle.crt":                  "-> /etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
			"usr/share/policy.txt":                             "x", "etc/crypto-policies/back-ends/java.config": "-> /usr/share/policy.txt",
		}, []string{
			"/lib64/libc.so.6", "/etc/pki/tls/cert.pem", "/etc/pki/tls/certs/ca-bundle.crt",
			"/etc/ssl/certs/ca-bundle.crt", "/etc/crypto-policies/back-ends/java.config",
		}},
		"arch": {files{
			"sbin": "-> usr/bin", "usr/bin/ip": elf, "etc/ca-certificates/extracted/tls-ca-bundle.pem": bundle,
			"etc/ssl/cert.pem":                  "-> ../ca-certificates/extracted/tls-ca-bundle.pem",
			"etc/ssl/certs/ca-certificates.crt": "-> ../../ca-certificates/extracted/tls-ca-bundle.pem",
		}, []string{"/sbin/ip", "/etc/ssl/cert.pem", "/etc/ssl/certs/ca-certificates.crt"}},
		"alpine": {files{
			"bin/busybox": elf, "usr/bin/env": "-> /bin/busybox", "etc/ld-musl-x86_64.path": "/lib",
			"etc/ssl/certs/ca-certificates.crt": bundle, "etc/ssl/cert.pem": "-> certs/ca-certificates.crt",
		}, []string{"/usr/bin/env", "/etc/ld-musl-x86_64.path", "/etc/ssl/cert.pem"}},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			tr := newTree(t)
			tr.write(test.host)
			l := tr.host()
			for _, path := range test.want {
				if _, ok := read(l, path); !ok {
					t.Errorf("the image lacks %s", path)
				}
			}
			if n := len(slices.DeleteFunc(l.Entries, func(e Entry) bool { return e.Kind != BindFile })); n != 1 {
				t.Errorf("%d files are bound, want the CA bundle once", n)
			}
		})
	}
}

func TestHostLeavesOutSecrets(t *testing.T) {
	secrets := files{}
	for name := range strings.FieldsSeq(`shadow passwd gitconfig pip.conf npmrc environment machine-id resolv.conf
		ssl/private/key.pem ssl/certs/mail.pem pki/tls/private/key.pem maven/settings.xml R/Renviron.site
		perl/CPAN/Config.pm matplotlibrc java-17/management/jmxremote.password fonts/closed/a.conf
		python3.12/sitecustomize.py vault/types`) {
		secrets["etc/"+name] = "secret"
	}
	tr := newTree(t)
	tr.write(secrets, files{
		"usr/bin/env": elf, "etc/java-17/management/jmxremote.access": "x", "etc/fonts/fonts.conf": "x",
		"etc/mime.types": "-> vault/types", "etc/services": "-> services",
	})
	for _, name := range []string{"matplotlibrc", "java-17/management/jmxremote.password", "fonts/closed", "python3.12", "vault"} {
		tr.chmod("etc/"+name, 0o750)
	}
	secrets["etc/mime.types"] = ""
	l := tr.host()
	for name := range secrets {
		if content, _ := read(l, "/"+name); content == "secret" {
			t.Errorf("the image holds the host's /%s", name)
		}
	}
	for _, path := range []string{"/etc/java-17/management/jmxremote.access", "/etc/fonts/fonts.conf"} {
		if _, ok := read(l, path); !ok {
			t.Errorf("%s was left out along with its private neighbour", path)
		}
	}
}

func TestHostAccountsAndHome(t *testing.T) {
	tr := newTree(t)
	tr.write(files{"usr/bin/env": elf, "etc/fstab": ""})
	l, err := hostUnder(tr.root, Account{Home: "/root"})
	tr.must(err)
	passwd, _ := read(l, "/etc/passwd")
	group, _ := read(l, "/etc/group")
	for name, id := range map[string]int{"user": UserID, "hotcell": AgentID} {
		if line := fmt.Sprintf("\n%s:x:%d:", name, id); !strings.Contains(passwd, fmt.Sprint(line, id, ":")) || !strings.Contains(group, line) {
			t.Errorf("%s does not have id %d in\n%s%s", name, id, passwd, group)
		}
	}
	if l.Path[0] != "/root/.local/bin" || l.Env["NPM_CONFIG_PREFIX"] != "/root/.local" {
		t.Errorf("packages do not go under the home: Path %v, Env %v", l.Path, l.Env)
	}
}

func TestHostLoginShell(t *testing.T) {
	for shell, host := range map[string]files{
		"/bin/bash": {"bin": "-> usr/bin", "usr/bin/bash": elf, "etc/fstab": ""},
		"/bin/sh":   {"bin": "-> usr/bin", "usr/bin/bash": "-> ../../opt/bash", "opt/bash": elf, "etc/fstab": ""},
	} {
		tr := newTree(t)
		tr.write(host)
		if passwd, _ := read(tr.host(), "/etc/passwd"); !strings.Contains(passwd, ":/home/user:"+shell+"\n") {
			t.Errorf("the user's shell is not %s in:\n%s", shell, passwd)
		}
	}
}

func TestHostNamesTheBundleOnlyIfOpenSSLWouldMissIt(t *testing.T) {
	tr := newTree(t)
	tr.write(files{"usr/lib/ssl/certs": "-> /etc/ssl/certs", "etc/ssl/certs/ca-certificates.crt": bundle})
	l := tr.host()
	if content, _ := read(l, l.Env["SSL_CERT_FILE"]); content != bundle {
		t.Errorf("SSL_CERT_FILE is %q, want the bundle", l.Env["SSL_CERT_FILE"])
	}
	tr.write(files{"usr/lib/ssl/cert.pem": "-> /etc/ssl/certs/ca-certificates.crt"})
	if value, ok := tr.host().Env["SSL_CERT_FILE"]; ok {
		t.Errorf("SSL_CERT_FILE is %q, want it unset", value)
	}
}

func TestHostNeedsUsr(t *testing.T) {
	if _, err := hostUnder(t.TempDir(), Account{Home: "/root"}); err == nil || !strings.Contains(err.Error(), "/usr") {
		t.Errorf("got %v, want an error that names /usr", err)
	}
}

func TestEveryEtcRuleHasAReason(t *testing.T) {
	for _, rule := range etcAllowlist {
		first, rest, _ := strings.Cut(rule.pattern, "/")
		if rule.reason == "" || strings.Count(first, "*") > 1 || strings.Contains(rest, "*") {
			t.Errorf("malformed rule %+v", rule)
		}
	}
}

func BenchmarkHost(b *testing.B) {
	for b.Loop() {
		if _, err := Host(Account{Home: "/home/user"}); err != nil {
			b.Fatal(err)
		}
	}
}
