package fsxserver

import (
	"cmp"
	"encoding/json"
	"strings"
)

// What each call needs of the caller's policy. The permissions for a KMS key are not checked.

const (
	account          = "111122223333"
	arnOfFSx         = "arn:aws:fsx:" + Region + ":" + account + ":"
	arnOfFileSystems = arnOfFSx + "file-system/"
	arnOfRoles       = "arn:aws:iam::" + account + ":role/aws-service-role/"
)

func (s *Server) authorize(needs ...access) *Error {
	for _, need := range needs {
		if need.action == s.faults.Denied || (s.Policy != nil && !s.Policy.allows(need)) {
			return refusal("AccessDeniedException",
				"User: arn:aws:sts::%s:assumed-role/lustre-agent/pod is not authorized to perform: %s on resource: %s",
				account, need.action, need.resource)
		}
	}
	return nil
}

// accessFor is an operation's own action, on the file system or association that the request names if it names one.
func (s *Server) accessFor(action string, body []byte) access {
	need := access{action: action, resource: "*", context: map[string]string{}}
	var request struct {
		FileSystemID  string `json:"FileSystemId"`
		AssociationID string `json:"AssociationId"`
		ResourceARN   string
		Tags          []Tag
	}
	if json.Unmarshal(body, &request) != nil {
		return need
	}
	need.addTags("aws:RequestTag/", request.Tags)
	if a := s.findAssociation(request.AssociationID); a != nil {
		need.resource = arnOfFSx + "association/" + a.FileSystemID + "/" + a.ID
		need.addTags("aws:ResourceTag/", a.Tags)
	}
	if id := cmp.Or(request.FileSystemID, strings.TrimPrefix(request.ResourceARN, arnOfFileSystems)); id != "" {
		need.resource = arnOfFileSystems + id
		// Unconfirmed: a file system that has gone has no tags, so a policy that asks for one denies the call.
		if fs, missing := s.find(id); missing == nil {
			need.addTags("aws:ResourceTag/", fs.Tags)
		}
	}
	return need
}

func (a access) addTags(keyPrefix string, tags []Tag) {
	for _, tag := range tags {
		a.context[keyPrefix+tag.Key] = tag.Value
	}
}

// authorizeTags follows the guide's "Grant permission to tag resources during creation". What is being created
// has an asterisk in place of its ID, as in the guide's "API permissions" and in FSx's own refusals.
// Unconfirmed: it has no tags of its own yet.
func (s *Server) authorizeTags(resourceType string, tags []Tag) *Error {
	if len(tags) == 0 {
		return nil
	}
	need := access{action: "fsx:TagResource", resource: arnOfFSx + resourceType + "/*", context: map[string]string{}}
	need.addTags("aws:RequestTag/", tags)
	return s.authorize(need)
}

// authorizeServiceRole follows the guide's "Using service-linked roles", for an account that lacks the role so far.
func (s *Server) authorizeServiceRole() *Error {
	return s.authorize(onRole("iam:CreateServiceLinkedRole", "fsx.amazonaws.com", "AWSServiceRoleForAmazonFSx"))
}

func onRole(action, service, name string) access {
	return access{
		action:   action,
		resource: arnOfRoles + service + "/" + name,
		context:  map[string]string{"iam:AWSServiceName": service},
	}
}

// authorizeLink is for an import path and for an association alike.
func (s *Server) authorizeLink(path string) *Error {
	// Guide: "Adding permissions to use data repositories in Amazon S3".
	for _, action := range []string{"iam:CreateServiceLinkedRole", "iam:AttachRolePolicy", "iam:PutRolePolicy"} {
		need := onRole(action, "s3.data-source.lustre.fsx.amazonaws.com", "AWSServiceRoleForFSxS3Access_fs-0")
		if denied := s.authorize(need); denied != nil {
			return denied
		}
	}

	// Guide: "Unable to validate access to an S3 bucket when creating a DRA", which also gives the message.
	// Which actions FSx tries is unconfirmed, so the whole of each wildcard is asked for.
	theBucket := "arn:aws:s3:::" + bucket(path)
	objects := "arn:aws:s3:::" + strings.TrimSuffix(strings.TrimPrefix(path, "s3://"), "/") + "/*"
	denied := s.authorize(
		access{action: "s3:Get*", resource: theBucket},
		access{action: "s3:List*", resource: theBucket},
		access{action: "s3:Get*", resource: objects},
		access{action: "s3:PutObject", resource: objects},
	)
	if denied != nil {
		return refusal("BadRequest", "Amazon FSx is unable to validate access to the S3 bucket. Ensure the IAM role or "+
			"user you are using has s3:Get*, s3:List* and s3:PutObject permissions to the S3 bucket prefix.")
	}
	return nil
}
