package kube

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"

	"go.yaml.in/yaml/v2"
)

// accountDir is where a pod finds its own service account.
const accountDir = "/var/run/secrets/kubernetes.io/serviceaccount"

// locate returns the API server's URL and the way in. It never reads ~/.kube/config, which is
// likely to hold an administrator's rights to whichever cluster was used last.
func locate() (server string, _ *access, _ error) {
	if file := os.Getenv("KUBECONFIG"); file != "" {
		server, way, err := readKubeconfig(file)
		if err != nil {
			return "", nil, fmt.Errorf("KUBECONFIG %s: %w", file, err)
		}
		return server, way, nil
	}
	service := ServiceAddress()
	if service == "" {
		return "", nil, errors.New("hotcell is not in a pod, and KUBECONFIG is not set")
	}
	return "https://" + service, &access{token: source{file: accountDir + "/token"}, authority: source{file: accountDir + "/ca.crt"}}, nil
}

// ServiceAddress returns the API server's as pods know it, or nothing outside a pod.
func ServiceAddress() string {
	host, port := os.Getenv("KUBERNETES_SERVICE_HOST"), os.Getenv("KUBERNETES_SERVICE_PORT")
	if host == "" || port == "" {
		return ""
	}
	return net.JoinHostPort(host, port)
}

// settings are those of one cluster, user or context.
type settings map[string]any

// A section lists them by name.
type section []struct {
	Name                   string
	Cluster, User, Context settings
}

func (s section) find(name string) settings {
	for _, entry := range s {
		for _, found := range []settings{entry.Cluster, entry.User, entry.Context} {
			if entry.Name == name && found != nil {
				return found
			}
		}
	}
	return nil
}

// take removes a setting, so that those which are left are the ones not understood.
func (s settings) take(key string) string {
	text, _ := s[key].(string)
	delete(s, key)
	return text
}

// readKubeconfig reads the current context of one file. It refuses a setting that it would
// otherwise ignore, since that may be a restriction.
func readKubeconfig(file string) (server string, _ *access, problems error) {
	var all struct {
		Current                   string `yaml:"current-context"`
		Clusters, Users, Contexts section
	}
	text, err := os.ReadFile(file)
	if err = cmp.Or(err, yaml.Unmarshal(text, &all)); err != nil {
		return "", nil, err
	}
	current := all.Contexts.find(all.Current)
	cluster, user := all.Clusters.find(current.take("cluster")), all.Users.find(current.take("user"))
	if server = cluster.take("server"); server == "" {
		return "", nil, fmt.Errorf("its current context %q leads to no server", all.Current)
	}
	path := func(s settings, key string) string {
		name := s.take(key)
		if name == "" || filepath.IsAbs(name) {
			return name
		}
		return filepath.Join(filepath.Dir(file), name)
	}
	pem := func(s settings, key string) source {
		decoded, err := base64.StdEncoding.DecodeString(s.take(key + "-data"))
		if err != nil {
			problems = errors.Join(problems, fmt.Errorf("%s-data: %w", key, err))
		}
		return source{string(decoded), path(s, key)}
	}
	way := &access{
		serverName: cluster.take("tls-server-name"), authority: pem(cluster, "certificate-authority"),
		token: source{user.take("token"), path(user, "tokenFile")}, certificate: pem(user, "client-certificate"), key: pem(user, "client-key"),
	}
	if way.token.file != "" {
		way.token.value = "" // as for kubectl, the file wins
	}
	for _, left := range []settings{cluster, user} {
		for key, value := range left {
			if key != "extensions" && key != "disable-compression" && value != nil && value != false {
				problems = errors.Join(problems, fmt.Errorf("its setting %q is not supported", key))
			}
		}
	}
	return server, way, problems
}
