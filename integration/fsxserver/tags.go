package fsxserver

import (
	"slices"
	"strings"
)

type tagRequest struct {
	ResourceARN string
	Tags        []Tag
}

// tagResource serves file systems only. A key that is there gets the new value, says TagResourceInput.Tags.
func (s *Server) tagResource(r tagRequest) (any, *Error) {
	fs, missing := s.find(strings.TrimPrefix(r.ResourceARN, arnOfFileSystems))
	if missing != nil || fs.ResourceARN != r.ResourceARN {
		return nil, refusal("ResourceNotFound", "there is no resource %s", r.ResourceARN)
	}
	tags := slices.Clone(fs.Tags)
	for _, tag := range r.Tags {
		tags = slices.DeleteFunc(tags, func(old Tag) bool { return old.Key == tag.Key })
		tags = append(tags, tag)
	}
	failure := firstBroken(tagRules(r.Tags), []rule{{
		source: "guide: Tag restrictions",
		text:   "a resource has at most 50 tags",
		broken: len(tags) > 50,
	}})
	if failure != nil {
		return nil, failure
	}
	fs.Tags = tags
	return struct{}{}, nil
}
