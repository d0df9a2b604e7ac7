package state

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

func opensWhole[T any](t *testing.T, path string) {
	t.Helper()
	stored, err := os.ReadFile(path)
	file := Open[T](path, true)
	again, _ := json.Marshal(envelope[T]{Version: 1, Data: file.Get()})
	if err := errors.Join(err, file.Problem()); err != nil || string(again) != string(stored) {
		t.Errorf("%s reads as\n%s (%v); want\n%s", path, again, err, stored)
	}
}

// The files were written by an agent with real Lustre mounted.
func TestFormatOneOpensWhole(t *testing.T) {
	opensWhole[Boot](t, "testdata/boot-v1.json")
	opensWhole[Lasting](t, "testdata/state-v1.json")
}

func addModule(boot *Boot) { boot.Modules = append(boot.Modules, "lnet") }

func TestFileOfANewerAgentIsLeftAlone(t *testing.T) {
	const newer = `{"version":2,"data":{"modules":{"other":"shape"}}}`
	path := filepath.Join(t.TempDir(), "boot.json")
	if err := os.WriteFile(path, []byte(newer), 0o600); err != nil {
		t.Fatal(err)
	}
	file := Open[Boot](path, false)
	file.Update(addModule)
	if stored, _ := os.ReadFile(path); string(stored) != newer || file.Problem() == nil || len(file.Get().Modules) != 1 {
		t.Errorf("the file holds %s, the problem is %v, and memory has %+v", stored, file.Problem(), file.Get())
	}
}

func TestFailedWriteIsKeptInMemoryAndTriedAgain(t *testing.T) {
	path := filepath.Join(t.TempDir(), "boot.json")
	if err := os.Symlink("/dev/full", path+".new"); err != nil {
		t.Fatal(err)
	}
	file := Open[Boot](path, false)
	if file.Update(addModule); file.Problem() == nil || len(file.Get().Modules) != 1 {
		t.Errorf("with a full disk: problem %v, record %+v", file.Problem(), file.Get())
	}
	if file.Retry(); file.Problem() != nil || len(Open[Boot](path, true).Get().Modules) != 1 {
		t.Errorf("with room again: %v", file.Problem())
	}
}

func TestRecordOfAnEarlierBootIsDropped(t *testing.T) {
	dirs := Dirs{Lasting: t.TempDir(), Run: t.TempDir()}
	dirs.Open("first", false).Boot.Update(addModule)
	if store := dirs.Open("first", false); !store.Restarted || len(store.Boot.Get().Modules) != 1 {
		t.Errorf("same boot: %+v", store.Boot.Get())
	}
	if store := dirs.Open("second", false); store.Restarted || len(store.Boot.Get().Modules) != 0 {
		t.Errorf("next boot: %+v", store.Boot.Get())
	}
}

func TestStatusOfADeadAgentIsNotBelieved(t *testing.T) {
	dirs := Dirs{Run: t.TempDir()}
	lock, err := dirs.Lock()
	if err != nil {
		t.Fatal(err)
	}
	if _, err := dirs.Lock(); !errors.Is(err, ErrLocked) {
		t.Errorf("a second lock gives %v", err)
	}
	if err := dirs.WriteStatus(&snapshot.Node{Ready: true}); err != nil || dirs.ReadStatus() == nil {
		t.Errorf("a running agent's status is not there: %v", err)
	}
	if _ = lock.Close(); dirs.ReadStatus() != nil {
		t.Error("the status outlives its agent")
	}
}
