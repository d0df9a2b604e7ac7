package admission

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/lustre-agent/lustre-agent/integration/cluster"
)

const (
	benchmarkRate   = 200
	benchmarkLength = 10 * time.Second
	benchmarkPod    = asking + "spec: {initContainers: [{name: i}], containers: [{name: a, env: [{name: A, value: b}]}, {name: b}]}"
)

// BenchmarkAdmission sends 200 pods a second, on a schedule that slow answers do not delay. A pod's time is that of
// both webhooks, over TLS. Beside each, and in turn with it, the same requests go to a server that only reads them.
func BenchmarkAdmission(b *testing.B) {
	f := newFixture(b)
	f.addOtherTenants(b)
	admitted, err := f.try(b, "physics", benchmarkPod)
	must(b, err)
	before, after := reviewOf(b, parsePod(b, "physics", benchmarkPod)), reviewOf(b, admitted)

	var configuration registrationv1.MutatingWebhookConfiguration
	must(b, f.admin.Get(b.Context(), client.ObjectKey{Name: configurationName}, &configuration))
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(configuration.Webhooks[0].ClientConfig.CABundle)
	ours := &http.Client{Transport: &http.Transport{ForceAttemptHTTP2: true, TLSClientConfig: &tls.Config{RootCAs: roots, ServerName: dnsName}}}

	empty := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		_, _ = io.WriteString(w, `{"allowed":true,"patch":""}`)
	}))
	empty.EnableHTTP2 = true
	empty.StartTLS()
	defer empty.Close()

	admit := func(c *http.Client, url string) func() error {
		return func() error {
			return errors.Join(post(c, url+"/mutate-pod", before, `"patch":`), post(c, url+"/validate-pod", after, `"allowed":true`))
		}
	}
	var times [2][]time.Duration
	for b.Loop() {
		measured := atRate(b, admit(ours, "https://"+f.address), admit(empty.Client(), empty.URL))
		times[0], times[1] = append(times[0], measured[0]...), append(times[1], measured[1]...)
	}
	for i, prefix := range []string{"", "empty-"} {
		slices.Sort(times[i])
		for _, percentile := range []int{50, 99} {
			b.ReportMetric(times[i][len(times[i])*percentile/100].Seconds()*1000, fmt.Sprintf("%sp%d-ms", prefix, percentile))
		}
	}
	b.ReportMetric(0, "ns/op")
}

// addOtherTenants fills the cluster to the limit of 256 file systems, with 20 namespaces each.
func (f *fixture) addOtherTenants(b *testing.B) {
	var manifest strings.Builder
	for i := range 254 {
		fmt.Fprintf(&manifest, "---\n{apiVersion: lustre-agent.io/v1, kind: LustreFileSystem, metadata: {name: fs%d}, spec: {source: 'mgs:/fs%[1]d', mountRoot: /mnt/fs%[1]d, namespaces: {", i)
		for j := range 20 {
			fmt.Fprintf(&manifest, "tenant%d: {}, ", i+j)
		}
		if i == 253 {
			manifest.WriteString("nothing: {}")
		}
		manifest.WriteString("}}}\n")
	}
	must(b, f.Apply(manifest.String()))
	cluster.Eventually(b, func() error {
		_, err := f.try(b, "nothing", benchmarkPod)
		return err
	})
}

func reviewOf(b *testing.B, pod runtime.Object) []byte {
	body, err := json.Marshal(admissionv1.AdmissionReview{
		TypeMeta: metav1.TypeMeta{APIVersion: "admission.k8s.io/v1", Kind: "AdmissionReview"},
		Request:  &admissionv1.AdmissionRequest{UID: "1", Namespace: "physics", Operation: admissionv1.Create, Object: runtime.RawExtension{Object: pod}},
	})
	must(b, err)
	return body
}

func post(c *http.Client, url string, body []byte, want string) error {
	response, err := c.Post(url, "application/json", bytes.NewReader(body))
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	answer, err := io.ReadAll(response.Body)
	if !bytes.Contains(answer, []byte(want)) {
		return fmt.Errorf("%s answered %s, %v; want %s in it", url, answer, err, want)
	}
	return nil
}

// atRate times each call from when it was due, and so counts any wait for the CPU.
func atRate(b *testing.B, calls ...func() error) [][]time.Duration {
	const count = int(benchmarkRate * benchmarkLength / time.Second)
	times := make([][]time.Duration, len(calls))
	for i, call := range calls {
		must(b, call())
		times[i] = make([]time.Duration, count)
	}
	var running sync.WaitGroup
	due := time.Now()
	for n := range count {
		for i, call := range calls {
			due = due.Add(time.Second / time.Duration(benchmarkRate*len(calls)))
			time.Sleep(time.Until(due))
			started := due
			running.Go(func() {
				if err := call(); err != nil {
					b.Error(err)
				}
				times[i][n] = time.Since(started)
			})
		}
	}
	running.Wait()
	return times
}
