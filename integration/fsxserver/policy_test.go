package fsxserver

import "testing"

func TestAPolicyAllowsOnlyWhatItSays(t *testing.T) {
	policy, err := parsePolicy([]byte(`{"Statement": [
		{"Effect": "Allow", "Action": ["s3:GetBucket*", "s3:List*"], "Resource": "arn:aws:s3:::a.b"},
		{"Effect": "Allow", "Action": "fsx:Tag", "Resource": "*:fs/${*}"},
		{"Effect": "Allow", "Action": "fsx:Delete", "Resource": "*", "Condition": {"Null": {"tag": "false"}}},
		{"Effect": "Allow", "Action": "iam:Create", "Resource": "*", "Condition": {"StringEquals": {"service": "fsx"}}}
	]}`))
	if err != nil {
		t.Fatal(err)
	}
	for _, tt := range []struct {
		name string
		need access
		want bool
	}{
		{"an action under a wildcard", access{"s3:GetBucketAcl", "arn:aws:s3:::a.b", nil}, true},
		{"the same wildcard", access{"s3:List*", "arn:aws:s3:::a.b", nil}, true},
		{"a wider wildcard", access{"s3:Get*", "arn:aws:s3:::a.b", nil}, false},
		{"objects are not their bucket", access{"s3:List*", "arn:aws:s3:::a.b/*", nil}, false},
		{"a dot is no wildcard", access{"s3:List*", "arn:aws:s3:::a-b", nil}, false},
		{"an asterisk itself", access{"fsx:Tag", "arn:fs/*", nil}, true},
		{"an asterisk itself is no wildcard", access{"fsx:Tag", "arn:fs/fs-1", nil}, false},
		{"a key that is present", access{"fsx:Delete", "fs", map[string]string{"tag": ""}}, true},
		{"a key that is absent", access{"fsx:Delete", "fs", nil}, false},
		{"an equal value", access{"iam:Create", "role", map[string]string{"service": "fsx"}}, true},
		{"another value", access{"iam:Create", "role", map[string]string{"service": "s3"}}, false},
	} {
		if got := policy.allows(tt.need); got != tt.want {
			t.Errorf("%s: allows(%v) = %v; want %v", tt.name, tt.need, got, tt.want)
		}
	}
}

func TestAPolicyThatIsNotUnderstoodIsRefused(t *testing.T) {
	for _, statement := range []string{
		`{"Effect": "Deny", "Action": "*", "Resource": "*"}`,
		`{"Effect": "Allow", "NotAction": "s3:*", "Resource": "*"}`,
		`{"Effect": "Allow", "Action": "*", "Resource": "*", "Condition": {"StringLike": {"a": "b*"}}}`,
	} {
		if _, err := parsePolicy([]byte(`{"Statement": [` + statement + `]}`)); err == nil {
			t.Errorf("%s was accepted", statement)
		}
	}
}
