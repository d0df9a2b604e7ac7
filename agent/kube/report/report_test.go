package report

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func read(text string) (Node, error) {
	node := &corev1.Node{}
	node.Annotations = map[string]string{Annotation: text}
	return Read(node)
}

func TestRead(t *testing.T) {
	for text, valid := range map[string]bool{
		`{"v":1,"boot":"a"}`:              true,
		`{"v":1,"boot":"a","later":true}`: true,
		`{"v":2,"boot":"a"}`:              false,
		`{"boot":"a"}`:                    false,
		`{"v":1,"boot":"a"`:               false,
	} {
		if r, err := read(text); (err == nil) != valid || (r.Boot == "a") != valid {
			t.Errorf("Read(%s) = %+v, %v; want valid = %t", text, r, err, valid)
		}
	}
}

func FuzzRead(f *testing.F) {
	f.Add(`{"v":1,"boot":"a","pending":{"message":"m"},"fileSystems":{"scratch":{"reason":"Recovering","targets":["testfs-OST0001"]}}}`)
	f.Fuzz(func(t *testing.T, text string) {
		r, err := read(text)
		if err != nil {
			return
		}
		if again, err := read(r.Encode()); err != nil || again.Encode() != r.Encode() {
			t.Errorf("%s reads back as %s, %v", r.Encode(), again.Encode(), err)
		}
	})
}
