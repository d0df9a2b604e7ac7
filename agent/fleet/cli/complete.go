package cli

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// completeNames completes with the names of a core resource. It stays silent if the cluster does not answer soon.
func (s *settings) completeNames(resource string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, prefix string) (names []cobra.Completion, _ cobra.ShellCompDirective) {
		c, err := connect(s.kubeconfig)
		if err != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		body, err := c.get(resource).NamespaceIfScoped(c.namespace, resource == "pods").Timeout(5*time.Second).
			SetHeader("Accept", "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1").DoRaw(cmd.Context())
		var list metav1.PartialObjectMetadataList
		if err == nil && json.Unmarshal(body, &list) == nil {
			for i := range list.Items {
				if name := list.Items[i].Name; strings.HasPrefix(name, prefix) {
					names = append(names, name)
				}
			}
		}
		return names, cobra.ShellCompDirectiveNoFileComp
	}
}

func (s *settings) completeContexts(*cobra.Command, []string, string) ([]cobra.Completion, cobra.ShellCompDirective) {
	config, _ := s.kubeconfig.RawConfig() // One that cannot be read has no contexts.
	return slices.Sorted(maps.Keys(config.Contexts)), cobra.ShellCompDirectiveNoFileComp
}

// onlyFirst is for a command that takes one argument.
func onlyFirst(complete cobra.CompletionFunc) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return complete(cmd, args, prefix)
	}
}
