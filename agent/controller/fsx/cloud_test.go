package fsx

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	sdk "github.com/aws/aws-sdk-go-v2/service/fsx"

	"github.com/lustre-agent/lustre-agent/integration/fsxserver"
)

// quickAWSConfig is the product's, without the pauses between the SDK's tries.
func quickAWSConfig(t *testing.T) aws.Config {
	config, err := LoadAWSConfig(t.Context(), "")
	check(t, err)
	if !strings.HasPrefix(aws.ToString(config.BaseEndpoint), "http://127.0.0.1:") {
		t.Fatalf("the SDK points at %q, not at the stand-in", aws.ToString(config.BaseEndpoint))
	}
	config.Retryer = func() aws.Retryer {
		return retry.NewStandard(func(o *retry.StandardOptions) {
			o.RateLimiter = ratelimit.None
			o.Backoff = retry.BackoffDelayerFunc(func(int, error) (time.Duration, error) { return 0, nil })
		})
	}
	return config
}

func TestErrorsAreExplained(t *testing.T) {
	thrice := func(status int, code, message string) fsxserver.Faults {
		e := fsxserver.Error{Status: status, Code: code, Message: message}
		return fsxserver.Faults{Errors: map[string][]fsxserver.Error{"CreateFileSystem": slices.Repeat([]fsxserver.Error{e}, 3)}}
	}
	p, err := parseParameters(classParameters(""))
	check(t, err)
	for _, tt := range []struct {
		faults  fsxserver.Faults
		reason  string
		refused bool
		want    string
	}{
		{fsxserver.Faults{Denied: "fsx:CreateFileSystem"}, reasonAccessDenied, true, "may not call fsx:CreateFileSystem;"},
		{fsxserver.Faults{Denied: "fsx:TagResource"}, reasonAccessDenied, true, "may not call fsx:TagResource;"},
		{thrice(http.StatusForbidden, "AccessDeniedException", ""), reasonAccessDenied, true, "may not call fsx:CreateFileSystem;"},
		{thrice(400, "BadRequest", "not authorized to perform: iam:CreateServiceLinkedRole"), reasonAccessDenied, true, "may not call iam:CreateServiceLinkedRole;"},
		{thrice(400, "ServiceLimitExceeded", "100 file systems"), reasonQuotaExceeded, true, "Service Quotas"},
		{thrice(400, "InvalidNetworkSettings", "no"), reasonAWSRefused, true, "TCP 988"},
		{thrice(400, "ExpiredTokenException", "old"), reasonNoCredentials, true, "Pod Identity"},
		{thrice(400, "ThrottlingException", "slow down"), reasonThrottled, false, "throttling fsx:CreateFileSystem"},
		{thrice(400, "IncompatibleParameterError", "used"), reasonAWSRefused, false, "IncompatibleParameterError"},
		{thrice(500, "InternalServerError", "oops"), reasonAWSUnavailable, false, "tried again"},
		{fsxserver.Faults{LostReplies: map[string]int{"CreateFileSystem": 3}}, reasonAWSUnavailable, false, "got no answer"},
	} {
		c, api := localCloud(t)
		api.Misbehave(func(f *fsxserver.Faults) { *f = tt.faults })
		_, err := c.create(t.Context(), p.createRequest("token", 1200, owner{testCluster, "v"}.tags("ns/claim", nil)))
		got, ok := errors.AsType[*cloudError](err)
		if !ok || got.reason != tt.reason || got.refused != tt.refused || !strings.Contains(got.message, tt.want) {
			t.Errorf("got %#v; want %s, refused %v, with %q", err, tt.reason, tt.refused, tt.want)
		}
	}
}

func TestMissingCredentialsAreNamed(t *testing.T) {
	api := localAPI(t)
	config := quickAWSConfig(t)
	config.Credentials = aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) { return aws.Credentials{}, errors.New("none found") })
	_, err := newCloud(t.Context(), config).describe(t.Context(), "fs-0123456789abcdef0")
	if got, ok := errors.AsType[*cloudError](err); !ok || got.reason != reasonNoCredentials || api.Calls("") != 0 {
		t.Errorf("got %#v after %d calls; want %s and none", err, api.Calls(""), reasonNoCredentials)
	}
}

// Working out an address sends nothing.
func TestEC2IsInThePartitionOfFSx(t *testing.T) {
	for _, tt := range []struct {
		region string
		custom *string
		want   string
	}{
		{region: "eu-west-1", want: "https://ec2.eu-west-1.amazonaws.com"},
		{region: "cn-north-1", want: "https://ec2.cn-north-1.amazonaws.com.cn"},
		{region: "eu-west-1", custom: aws.String("http://127.0.0.1:1")},
	} {
		options := sdk.Options{Region: tt.region, BaseEndpoint: tt.custom, EndpointResolverV2: sdk.NewDefaultEndpointResolverV2()}
		if got := ec2Beside(t.Context(), options); got != tt.want {
			t.Errorf("in %s: %q; want %q", tt.region, got, tt.want)
		}
	}
}
