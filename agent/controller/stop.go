package controller

import (
	"context"

	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/manager"
)

// newStoppableManager returns a manager that also ends before its cache has filled.
// A plain one that is stopped then, as while the API server is away, spins until it is killed.
func newStoppableManager(config *rest.Config, options manager.Options) (manager.Manager, error) {
	stopped, stop := context.WithCancel(context.Background())
	options.NewCache = func(config *rest.Config, options cache.Options) (cache.Cache, error) {
		plain, err := cache.New(config, options)
		return impatientCache{plain, stopped}, err
	}
	plain, err := manager.New(config, options)
	return stoppableManager{plain, stop}, err
}

type stoppableManager struct {
	manager.Manager
	stop context.CancelFunc
}

func (m stoppableManager) Start(ctx context.Context) error {
	defer context.AfterFunc(ctx, m.stop)()
	return m.Manager.Start(ctx)
}

// impatientCache lets the manager go on to its shutdown. Reads still wait for their own kind to be complete.
type impatientCache struct {
	cache.Cache
	stopped context.Context
}

func (c impatientCache) WaitForCacheSync(ctx context.Context) bool {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(c.stopped, cancel)()
	return c.Cache.WaitForCacheSync(ctx) || c.stopped.Err() != nil
}
