package kube

import (
	"maps"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/lustre-agent/lustre-agent/agent/api/v1"
	"github.com/lustre-agent/lustre-agent/agent/config"
	"github.com/lustre-agent/lustre-agent/agent/plan"
)

func counted(name string, wanted, ready int32) *v1.LustreFileSystem {
	return &v1.LustreFileSystem{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Status:     v1.FileSystemStatus{NodesWanted: wanted, NodesReady: ready, Conditions: []metav1.Condition{{Type: v1.ConditionReady}}},
	}
}

func TestOneNewNodeInALargeFleetIsNoCrowd(t *testing.T) {
	got := crowdsOf([]*v1.LustreFileSystem{counted("home", 5000, 4999), counted("scratch", 5000, 1000)})
	if want := (map[string]plan.Crowd{"scratch": 4000}); !maps.Equal(got, want) {
		t.Errorf("got %v; want %v", got, want)
	}
}

func TestOnlyAFleetThatMayBeLargeAwaitsACount(t *testing.T) {
	fresh := &v1.LustreFileSystem{ObjectMeta: metav1.ObjectMeta{Name: "fresh"}}
	hasHome := &config.Set{FileSystems: []v1.LustreFileSystem{*counted("home", 0, 0)}}
	for _, tt := range []struct {
		name      string
		delivered *config.Set
		now       []*v1.LustreFileSystem
		want      bool
	}{
		{"an agent that starts", nil, []*v1.LustreFileSystem{fresh}, false},
		{"the cluster's first", &config.Set{}, []*v1.LustreFileSystem{fresh}, true},
		{"the first, once counted", &config.Set{}, []*v1.LustreFileSystem{counted("fresh", 5000, 0)}, false},
		{"another in a small fleet", hasHome, []*v1.LustreFileSystem{counted("home", 20, 20), fresh}, false},
		{"another in a large fleet", hasHome, []*v1.LustreFileSystem{counted("home", 5000, 5000), fresh}, true},
	} {
		if got := awaitsCount(tt.delivered, tt.now); got != tt.want {
			t.Errorf("%s: got %t; want %t", tt.name, got, tt.want)
		}
	}
}
