package fsx

import (
	"context"
	"errors"
	"fmt"
	"net"
	"regexp"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/smithy-go"
)

// cloudError is a failed call to AWS, put in words that stay the same from one try to the next.
type cloudError struct {
	reason  string
	message string
	// refused means that AWS said no, so the call had no effect. Otherwise it may have had one.
	refused bool
}

func (e *cloudError) Error() string { return e.message }

// isRefusal reports whether err is a [*cloudError] of a call that had no effect.
func isRefusal(err error) bool {
	failure, ok := errors.AsType[*cloudError](err)
	return ok && failure.refused
}

// A denial may be about another action than the call's own, such as fsx:TagResource.
var deniedAction = regexp.MustCompile(`not authorized to perform:? ([a-z0-9-]+:[A-Za-z]+)`)

// FSx gives this as a BadRequest when the caller may not use the bucket of an import path or an association.
const deniedBucket = "unable to validate access to the S3 bucket"

func explain(action string, err error) *cloudError {
	if credentials, ok := errors.AsType[*credentialsError](err); ok {
		return &cloudError{reason: reasonNoCredentials, message: fmt.Sprintf(
			"the controller has no AWS credentials; give its service account a role through EKS Pod Identity or IRSA, and restart it: %s", brief(credentials.error))}
	}
	api, ok := errors.AsType[smithy.APIError](err)
	if !ok {
		return &cloudError{reason: reasonAWSUnavailable, message: fmt.Sprintf("%s got no answer and will be tried again: %s", action, brief(err))}
	}
	code := api.ErrorCode()
	e := &cloudError{reason: reasonAWSRefused, refused: true, message: fmt.Sprintf("%s: %s", action, brief(err))}
	if _, throttled := retry.DefaultThrottleErrorCodes[code]; throttled {
		return &cloudError{reason: reasonThrottled, message: fmt.Sprintf("AWS is throttling %s; it will be tried again", action)}
	}
	if strings.Contains(api.ErrorMessage(), deniedBucket) {
		e.reason = reasonAccessDenied
		e.message = "the controller's IAM role may not use the bucket of s3ImportPath; " +
			"allow it s3:Get*, s3:List* and s3:PutObject on the bucket's ARN and on that ARN with /*, " +
			"and in the bucket's own policy too if it is in another account"
		return e
	}
	if match := deniedAction.FindStringSubmatch(api.ErrorMessage()); match != nil {
		action, code = match[1], "AccessDenied"
	}
	switch code {
	case "AccessDenied", "AccessDeniedException", "UnauthorizedOperation":
		e.reason = reasonAccessDenied
		e.message = fmt.Sprintf("the controller's IAM role may not call %s; add that action to its policy (%s)", action, brief(err))
	case "UnrecognizedClientException", "InvalidSignatureException", "ExpiredTokenException", "InvalidClientTokenId":
		e.reason = reasonNoCredentials
		e.message = "AWS does not accept the controller's credentials; check its Pod Identity or IRSA role: " + brief(err)
	case "ServiceLimitExceeded":
		e.reason = reasonQuotaExceeded
		e.message += "; raise the FSx quota in Service Quotas, or delete a file system"
	case "InvalidNetworkSettings":
		e.message += "; check that subnetId and securityGroupIds are in one VPC, and that the groups allow TCP 988 among themselves"
	case "IncompatibleParameterError":
		e.refused = false // an earlier call with this token did have an effect
	default:
		if status, ok := errors.AsType[httpStatusError](err); ok && status.HTTPStatusCode() >= 500 {
			e.reason, e.refused = reasonAWSUnavailable, false
			e.message += "; it will be tried again"
		}
	}
	return e
}

type httpStatusError interface {
	error
	HTTPStatusCode() int
}

// brief leaves out request IDs and port numbers, which would make each failure a new event and a new status.
func brief(err error) string {
	if api, ok := errors.AsType[smithy.APIError](err); ok {
		message, _, _ := strings.Cut(api.ErrorMessage(), " Encoded authorization failure message")
		return api.ErrorCode() + ": " + strings.TrimSuffix(message, ".")
	}
	if network, ok := errors.AsType[*net.OpError](err); ok {
		if name, ok := errors.AsType[*net.DNSError](err); ok {
			return "cannot resolve " + name.Name
		}
		return network.Err.Error()
	}
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return err.Error()
}

// markedCredentials lets a failure to get credentials be told from a failure of the call that needed them.
type markedCredentials struct{ aws.CredentialsProvider }

type credentialsError struct{ error }

func (m markedCredentials) Retrieve(ctx context.Context) (aws.Credentials, error) {
	credentials, err := m.CredentialsProvider.Retrieve(ctx)
	if err != nil {
		return credentials, &credentialsError{err}
	}
	return credentials, nil
}
