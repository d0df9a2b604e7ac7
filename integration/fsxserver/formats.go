package fsxserver

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"
)

// format is what the API's model asks of a string: a length in characters, and a pattern.
type format struct {
	min, max int
	pattern  *regexp.Regexp
}

var (
	tokenFormat      = format{1, 63, regexp.MustCompile(`^[A-Za-z0-9_.-]*$`)}
	subnetFormat     = format{15, 24, regexp.MustCompile(`^subnet-[0-9a-f]{8,}$`)}
	groupFormat      = format{11, 20, regexp.MustCompile(`^sg-[0-9a-f]{8,}$`)}
	keyFormat        = format{1, 2048, regexp.MustCompile(`^.*$`)}
	pathFormat       = format{3, 4357, regexp.MustCompile(`^[^\x00\x{85}\x{2028}\x{2029}\r\n]*$`)}
	dailyTimeFormat  = format{5, 5, regexp.MustCompile(`^([01]\d|2[0-3]):?[0-5]\d$`)}
	weeklyTimeFormat = format{7, 7, regexp.MustCompile(`^[1-7]:([01]\d|2[0-3]):?[0-5]\d$`)}
	tagKeyFormat     = format{1, 128, regexp.MustCompile(`^[\p{L}\p{Z}\p{N}_.:/=+\-@]*$`)}
	tagValueFormat   = format{0, 256, tagKeyFormat.pattern}
)

func (f format) rejects(value string) bool {
	length := utf8.RuneCountInString(value)
	return length < f.min || length > f.max || !f.pattern.MatchString(value)
}

// required is the rule that each of a field's values has the format.
func (f format) required(field string, values ...string) rule {
	return rule{
		source: "model: " + field,
		text:   fmt.Sprintf("%d to %d characters that match %s", f.min, f.max, f.pattern),
		broken: slices.ContainsFunc(values, f.rejects),
	}
}

// optional is the same for a field that may be left out.
func (f format) optional(field, value string) rule {
	if value == "" {
		return rule{}
	}
	return f.required(field, value)
}

// oneOf is the rule for an enumeration that may be left out.
func oneOf(field, value string, choices ...string) rule {
	return rule{
		source: "model: " + field,
		text:   fmt.Sprint("one of ", choices),
		broken: value != "" && !slices.Contains(choices, value),
	}
}

func within(field string, value, least, most int) rule {
	return rule{
		source: "model: " + field,
		text:   fmt.Sprintf("%d to %d", least, most),
		broken: value < least || value > most,
	}
}

func (r *createRequest) formatRules() []rule {
	l := &r.LustreConfiguration
	rules := []rule{
		subnetFormat.required("SubnetIds", r.SubnetIDs...),
		groupFormat.required("SecurityGroupIds", r.SecurityGroupIDs...),
		within("SecurityGroupIds", len(r.SecurityGroupIDs), 0, 50),
		keyFormat.optional("KmsKeyId", r.KMSKeyID),
		pathFormat.optional("ImportPath", l.ImportPath),
		pathFormat.optional("ExportPath", l.ExportPath),
		dailyTimeFormat.optional("DailyAutomaticBackupStartTime", l.DailyAutomaticBackupStartTime),
		weeklyTimeFormat.optional("WeeklyMaintenanceStartTime", l.WeeklyMaintenanceStartTime),
		within("AutomaticBackupRetentionDays", l.AutomaticBackupRetentionDays, 0, 90),
		oneOf("StorageType", r.StorageType, "SSD", "HDD", "INTELLIGENT_TIERING"),
		oneOf("DeploymentType", l.DeploymentType, "SCRATCH_1", "SCRATCH_2", "PERSISTENT_1", "PERSISTENT_2"),
		oneOf("AutoImportPolicy", l.AutoImportPolicy, "NONE", "NEW", "NEW_CHANGED", "NEW_CHANGED_DELETED"),
		oneOf("DriveCacheType", l.DriveCacheType, "NONE", "READ"),
		oneOf("DataCompressionType", l.DataCompressionType, "NONE", "LZ4"),
	}
	if l.PerUnitStorageThroughput != nil {
		rules = append(rules, within("PerUnitStorageThroughput", l.throughput(), 12, 1000))
	}
	if l.MetadataConfiguration != nil {
		rules = append(rules, oneOf("Mode", l.MetadataConfiguration.Mode, "AUTOMATIC", "USER_PROVISIONED"))
	}
	return append(rules, tagRules(r.Tags)...)
}

func (a *Association) formatRules() []rule {
	rules := []rule{pathFormat.required("DataRepositoryPath", a.DataRepositoryPath)}
	for _, event := range slices.Concat(a.S3.AutoImportPolicy.Events, a.S3.AutoExportPolicy.Events) {
		rules = append(rules, oneOf("Events", event, "NEW", "CHANGED", "DELETED"))
	}
	return append(rules, tagRules(a.Tags)...)
}

func tagRules(tags []Tag) []rule {
	rules := []rule{within("Tags", len(tags), 0, 50)}
	seen := map[string]bool{}
	for _, tag := range tags {
		rules = append(rules,
			tagKeyFormat.required("Tag.Key", tag.Key),
			tagValueFormat.required("Tag.Value", tag.Value),
			rule{source: "Tag.Key", text: "keys are unique", broken: seen[tag.Key]},
			rule{source: "guide: Tag restrictions", text: "aws: is reserved", broken: strings.HasPrefix(tag.Key, "aws:")},
		)
		seen[tag.Key] = true
	}
	return rules
}
