package fsx

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/xml"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	sdk "github.com/aws/aws-sdk-go-v2/service/fsx"
	"github.com/aws/smithy-go"
)

// zoneFinder asks EC2 for a subnet's zone, which FSx does not tell. It signs that one
// query itself, because the SDK's EC2 package is larger than the rest of the controller.
type zoneFinder struct {
	endpoint    string
	region      string
	credentials aws.CredentialsProvider
	client      sdk.HTTPClient
	known       sync.Map
}

func newZoneFinder(ctx context.Context, cfg aws.Config, fsx sdk.Options) *zoneFinder {
	return &zoneFinder{
		endpoint:    cmp.Or(os.Getenv("AWS_ENDPOINT_URL_EC2"), aws.ToString(cfg.BaseEndpoint), ec2Beside(ctx, fsx)),
		region:      cfg.Region,
		credentials: cfg.Credentials,
		client:      fsx.HTTPClient,
	}
}

// ec2Beside derives EC2's address from FSx's, so the partition carries over. Beside a custom address it finds none.
func ec2Beside(ctx context.Context, fsx sdk.Options) string {
	if fsx.BaseEndpoint != nil {
		return ""
	}
	endpoint, err := fsx.EndpointResolverV2.ResolveEndpoint(ctx, sdk.EndpointParameters{
		Region:       &fsx.Region,
		UseFIPS:      aws.Bool(fsx.EndpointOptions.UseFIPSEndpoint == aws.FIPSEndpointStateEnabled),
		UseDualStack: aws.Bool(fsx.EndpointOptions.UseDualStackEndpoint == aws.DualStackEndpointStateEnabled),
	})
	if rest, ok := strings.CutPrefix(endpoint.URI.Host, "fsx"); ok && err == nil {
		return "https://ec2" + rest
	}
	return ""
}

// find returns "" if there is nowhere to ask.
func (z *zoneFinder) find(ctx context.Context, subnet string) (string, error) {
	if zone, ok := z.known.Load(subnet); ok {
		return fmt.Sprint(zone), nil
	}
	if z.endpoint == "" || z.credentials == nil {
		return "", nil
	}
	zone, err := z.ask(ctx, subnet)
	if err != nil {
		return "", explain("ec2:DescribeSubnets", err)
	}
	z.known.Store(subnet, zone)
	return zone, nil
}

func (z *zoneFinder) ask(ctx context.Context, subnet string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second) // only a hint depends on it
	defer cancel()
	query := url.Values{"Action": {"DescribeSubnets"}, "Version": {"2016-11-15"}, "SubnetId.1": {subnet}}.Encode()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, z.endpoint, strings.NewReader(query))
	if err != nil {
		return "", err
	}
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	credentials, err := z.credentials.Retrieve(ctx)
	if err != nil {
		return "", err
	}
	digest := sha256.Sum256([]byte(query))
	if err := v4.NewSigner().SignHTTP(ctx, credentials, request, hex.EncodeToString(digest[:]), "ec2", z.region, time.Now()); err != nil {
		return "", err
	}
	response, err := z.client.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	var answer struct {
		Zone    string `xml:"subnetSet>item>availabilityZone"`
		Code    string `xml:"Errors>Error>Code"`
		Message string `xml:"Errors>Error>Message"`
	}
	if err := xml.NewDecoder(io.LimitReader(response.Body, 1<<20)).Decode(&answer); err != nil || answer.Zone == "" {
		return "", &smithy.GenericAPIError{Code: cmp.Or(answer.Code, response.Status), Message: cmp.Or(answer.Message, "the answer names no zone")}
	}
	return answer.Zone, nil
}
