package lustre

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// multiply copies the recording's first OST until there are so many.
func (r recorded) multiply(b *testing.B, osts int) {
	for _, root := range r.roots {
		first, _ := filepath.Glob(root + "/lustre/osc/testfs-OST0000-*")
		for _, dir := range first {
			for index := 2; index < osts; index++ {
				if err := os.CopyFS(strings.Replace(dir, "OST0000", fmt.Sprintf("OST%04x", index), 1), os.DirFS(dir)); err != nil {
					b.Fatal(err)
				}
			}
		}
	}
}

// BenchmarkRead is one look at every import, with the details.
func BenchmarkRead(b *testing.B) {
	for _, osts := range []int{200, 2000} {
		r := loadRecording(b, "2.15")
		r.multiply(b, osts)
		b.Run(fmt.Sprint("osts=", osts), func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if client, err := r.read(r.mount, true); err != nil || len(client.Imports) != osts+2 {
					b.Fatalf("read %d imports, %v", len(client.Imports), err)
				}
			}
		})
	}
}
