// Package lookup reads objects whose absence is no error.
package lookup

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Find returns the object, or nil if there is none.
func Find[Kind any, Pointer interface {
	*Kind
	client.Object
}](ctx context.Context, from client.Reader, key client.ObjectKey) (*Kind, error) {
	object := new(Kind)
	if err := from.Get(ctx, key, Pointer(object)); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return object, nil
}
