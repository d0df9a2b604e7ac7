package profile

import (
	"fmt"
	"regexp"
)

var releasePattern = regexp.MustCompile(`^\s*(?:lustre: *)?(\d+\.\d+)`)

// FSxCompatible says whether a Lustre client can mount an FSx file system, by
// the table in the FSx for Lustre User Guide. Versions may carry a patch level
// and a vendor suffix. It returns nil for a pair that the table does not hold.
func FSxCompatible(clientVersion, serverVersion string) error {
	client, server := release(clientVersion), release(serverVersion)
	switch {
	case client == "2.10" && server == "2.15":
		return fmt.Errorf("a Lustre %s client cannot mount an FSx file system of version 2.15; "+
			"move the node to an image with a 2.12 or later client, such as Amazon Linux 2023", client)
	case client == "2.15" && server == "2.10":
		return fmt.Errorf("a Lustre %s client cannot mount an FSx file system of version 2.10; "+
			"upgrade it with `aws fsx update-file-system --file-system-type-version 2.12`, or use nodes with a 2.12 client", client)
	}
	return nil
}

// release cuts "2.15.6_amzn" down to "2.15".
func release(version string) string {
	if m := releasePattern.FindStringSubmatch(version); m != nil {
		return m[1]
	}
	return ""
}
