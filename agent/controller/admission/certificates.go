package admission

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"sync/atomic"
	"time"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// The chart's objects.
const (
	serviceName = "lustre-agent-webhook"
	// keyringSecret is shipped empty, so that the controller needs no right to create Secrets.
	keyringSecret     = "lustre-agent-webhook"
	configurationName = "lustre-agent"
)

// certificates keeps the serving certificate current. Every replica runs it; the Secret's version settles who renews.
type certificates struct {
	client    client.Client
	namespace string
	// issuedSecret is set if another issuer writes the certificate and the CA bundles.
	issuedSecret string

	current atomic.Pointer[tls.Certificate]
}

func (c *certificates) get(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	if certificate := c.current.Load(); certificate != nil {
		return certificate, nil
	}
	return nil, errors.New("the webhook has no certificate yet")
}

func (c *certificates) refresh(ctx context.Context, now time.Time) error {
	if c.issuedSecret != "" {
		return c.loadIssued(ctx)
	}
	ring, err := c.renew(ctx, now)
	if err != nil {
		return fmt.Errorf("keep the certificate in Secret %s: %w", keyringSecret, err)
	}
	if err := c.publish(ctx, ring.caBundle()); err != nil {
		return fmt.Errorf("write the CA bundle of the webhook configurations %s: %w", configurationName, err)
	}
	c.current.Store(ring.serving(now))
	return nil
}

func (c *certificates) loadIssued(ctx context.Context) error {
	var secret corev1.Secret
	if err := c.client.Get(ctx, client.ObjectKey{Namespace: c.namespace, Name: c.issuedSecret}, &secret); err != nil {
		return fmt.Errorf("read the certificate: %w; check that its issuer runs", err)
	}
	pair, err := tls.X509KeyPair(secret.Data[corev1.TLSCertKey], secret.Data[corev1.TLSPrivateKeyKey])
	if err != nil {
		return fmt.Errorf("read the certificate in Secret %s: %w", c.issuedSecret, err)
	}
	c.current.Store(&pair)
	return nil
}

func (c *certificates) renew(ctx context.Context, now time.Time) (keyring, error) {
	var secret corev1.Secret
	if err := c.client.Get(ctx, client.ObjectKey{Namespace: c.namespace, Name: keyringSecret}, &secret); err != nil {
		return nil, err
	}
	dnsName := serviceName + "." + c.namespace + ".svc"
	ring, err := readKeyring(secret.Data, dnsName, now)
	if err == nil {
		ring, err = ring.renewed(dnsName, now)
	}
	if err != nil || maps.EqualFunc(secret.Data, ring.secretData(), bytes.Equal) {
		return ring, err
	}
	secret.Data = ring.secretData()
	return ring, c.client.Update(ctx, &secret)
}

func (c *certificates) publish(ctx context.Context, bundle []byte) error {
	var mutating registrationv1.MutatingWebhookConfiguration
	var validating registrationv1.ValidatingWebhookConfiguration
	return errors.Join(
		c.setBundles(ctx, &mutating, bundle, func() (bundles []*[]byte) {
			for i := range mutating.Webhooks {
				bundles = append(bundles, &mutating.Webhooks[i].ClientConfig.CABundle)
			}
			return bundles
		}),
		c.setBundles(ctx, &validating, bundle, func() (bundles []*[]byte) {
			for i := range validating.Webhooks {
				bundles = append(bundles, &validating.Webhooks[i].ClientConfig.CABundle)
			}
			return bundles
		}),
	)
}

// setBundles reads a configuration, and patches the fields that bundlesOf then finds in it.
func (c *certificates) setBundles(ctx context.Context, configuration client.Object, bundle []byte, bundlesOf func() []*[]byte) error {
	if err := c.client.Get(ctx, client.ObjectKey{Name: configurationName}, configuration); err != nil {
		return err
	}
	before, changed := configuration.DeepCopyObject().(client.Object), false
	for _, field := range bundlesOf() {
		if !bytes.Equal(*field, bundle) {
			*field, changed = bundle, true
		}
	}
	if !changed {
		return nil
	}
	return c.client.Patch(ctx, configuration, client.StrategicMergeFrom(before, client.MergeFromWithOptimisticLock{}))
}
