package oci

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// login is what a client presents to a registry.
type login struct {
	auth authn.Authenticator
	// description says, for an error, which login this is or why there is none. It holds no secret.
	description string
}

// findLogin takes the first of the client's files that has an entry for the repository.
func (c Client) findLogin(repository name.Repository) (login, error) {
	var searched []string
	for _, file := range c.AuthFiles {
		entries, err := readPullSecret(file)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return login{}, err
		}
		if scope, entry := bestEntry(entries, repository); scope != "" {
			return login{authn.FromConfig(entry), fmt.Sprintf("the login for %s in %s", scope, file)}, nil
		}
		searched = append(searched, file)
	}
	if c.UserLogins {
		const place = "the logins of docker and podman"
		auth, err := authn.DefaultKeychain.Resolve(repository)
		if err != nil || auth != authn.Anonymous {
			return login{auth, "one of " + place}, err
		}
		searched = append(searched, place)
	}
	if len(searched) == 0 {
		return login{authn.Anonymous, "an anonymous request, as there is no pull secret"}, nil
	}
	why := fmt.Sprintf("there is no login for %s in %s", repository.RegistryStr(), strings.Join(searched, " or "))
	return login{authn.Anonymous, "an anonymous request, as " + why}, nil
}

// readPullSecret reads a .dockerconfigjson, whose entries are under "auths", or a .dockercfg, which is only the entries.
func readPullSecret(file string) (map[string]authn.AuthConfig, error) {
	data, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	// The decoder's own error could quote the secret.
	malformed := fmt.Errorf("%s is not a pull secret: want the JSON of a .dockerconfigjson or a .dockercfg", file)
	data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, malformed
	}
	// OpenShift writes a blank file to its nodes while it has no registry of its own.
	if len(bytes.TrimSpace(data)) == 0 {
		return nil, nil
	}
	var config struct {
		Auths map[string]authn.AuthConfig `json:"auths"`
	}
	if json.Unmarshal(data, &config) != nil {
		return nil, malformed
	}
	if config.Auths != nil {
		return config.Auths, nil
	}
	var entries map[string]authn.AuthConfig
	err = json.Unmarshal(data, &entries)
	if _, otherSetting := errors.AsType[*json.UnmarshalTypeError](err); otherSetting {
		return nil, nil // Docker's config.json may have settings such as "credsStore", and no logins.
	} else if err != nil {
		return nil, malformed
	}
	return entries, nil
}

// bestEntry picks the entry with the longest path that leads to the repository. The scope is empty if none does.
func bestEntry(entries map[string]authn.AuthConfig, repository name.Repository) (best string, found authn.AuthConfig) {
	for key, entry := range entries {
		if entry == (authn.AuthConfig{}) {
			continue // Docker leaves an empty entry when a credential helper keeps the login.
		}
		if scope := scopeOf(key); len(scope) > len(best) && strings.HasPrefix(repository.Name()+"/", scope+"/") {
			best, found = scope, entry
		}
	}
	return best, found
}

// scopeOf turns the key of an entry, which may be a URL, into a registry and an optional path.
func scopeOf(key string) string {
	if _, rest, isURL := strings.Cut(key, "://"); isURL {
		key, _, _ = strings.Cut(rest, "/")
	}
	if key == "docker.io" || strings.HasPrefix(key, "docker.io/") {
		key = "index." + key
	}
	return strings.TrimSuffix(key, "/")
}
