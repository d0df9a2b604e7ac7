package fsx

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/aws/aws-sdk-go-v2/service/fsx/types"

	"github.com/lustre-agent/lustre-agent/internal/provision"
)

// parameters are those of a StorageClass. All but autoExport, exportBeforeDelete and namespaces are the FSx CSI driver's.
type parameters struct {
	shape
	subnet         string
	securityGroups []string
	version        string
	driveCache     types.DriveCacheType
	compression    types.DataCompressionType
	kmsKey         string
	maintenance    string
	tags           map[string]string

	importPath, exportPath string
	autoImport, autoExport types.AutoImportPolicyType
	exportBeforeDelete     bool

	backupDays       int32
	backupTime       string
	copyTagsToBackup bool

	metadataMode types.MetadataConfigurationMode
	metadataIOPS int32

	namespaces provision.Namespaces

	// ignored lists the keys that mean nothing. The CSI driver ignores them too.
	ignored []string
}

// FSx's own default, 2.10, cannot be mounted by a 2.15 client.
const defaultVersion = "2.15"

var (
	subnetPattern      = regexp.MustCompile(`^subnet-[0-9a-f]{8,17}$`)
	groupPattern       = regexp.MustCompile(`^sg-[0-9a-f]{8,17}$`)
	s3Pattern          = regexp.MustCompile(`^s3://[a-z0-9][a-z0-9.-]{1,61}[a-z0-9](/[^\x00\x{85}\x{2028}\x{2029}\r\n]*)?$`)
	dailyTimePattern   = regexp.MustCompile(`^([01]\d|2[0-3]):?[0-5]\d$`)
	weeklyTimePattern  = regexp.MustCompile(`^[1-7]:([01]\d|2[0-3]):?[0-5]\d$`)
	tagPattern         = regexp.MustCompile(`^[\pL\pZ\pN_.:/=+\-@]*$`)
	anyNonBlankPattern = regexp.MustCompile(`^\S+$`)
)

// problems gathers every broken rule, so that one edit can mend them all.
type problems []string

func (p *problems) addIf(broken bool, format string, args ...any) {
	if broken {
		*p = append(*p, fmt.Sprintf(format, args...))
	}
}

func (p problems) err() error {
	if len(p) == 0 {
		return nil
	}
	return fmt.Errorf("%s", strings.Join(p, "; "))
}

func parseParameters(values map[string]string) (parameters, error) {
	r := reader{values: values}
	p := r.parameters()
	p.ignored = r.unknownKeys()
	if err := r.err(); err != nil {
		return p, err
	}
	return p, p.checkRules()
}

func (r *reader) parameters() parameters {
	policies := types.AutoImportPolicyType("").Values()
	p := parameters{
		shape: shape{
			deployment: choice(r, "deploymentType", scratch1, scratch1.Values()),
			storage:    choice(r, "storageType", types.StorageTypeSsd, types.StorageTypeSsd.Values()),
			throughput: r.number("perUnitStorageThroughput"),
			efa:        r.boolean("efaEnabled"),
		},
		subnet:           r.matching("subnetId", subnetPattern, "one subnet, such as subnet-0123456789abcdef0"),
		securityGroups:   r.list("securityGroupIds"),
		version:          choice(r, "fileSystemTypeVersion", defaultVersion, []string{"2.10", "2.12", "2.15"}),
		driveCache:       choice(r, "driveCacheType", "", types.DriveCacheTypeNone.Values()),
		compression:      choice(r, "dataCompressionType", "", types.DataCompressionTypeNone.Values()),
		kmsKey:           r.matching("kmsKeyId", anyNonBlankPattern, "a key's ID or ARN"),
		maintenance:      r.timeOfDay("weeklyMaintenanceStartTime", weeklyTimePattern, "d:HH:MM in UTC, where Monday is 1"),
		tags:             r.tags("extraTags"),
		importPath:       r.matching("s3ImportPath", s3Pattern, "s3://bucket or s3://bucket/prefix"),
		exportPath:       r.matching("s3ExportPath", s3Pattern, "s3://bucket or s3://bucket/prefix"),
		autoImport:       choice(r, "autoImportPolicy", "", policies),
		autoExport:       choice(r, "autoExportPolicy", "", policies),
		backupDays:       r.number("automaticBackupRetentionDays"),
		backupTime:       r.timeOfDay("dailyAutomaticBackupStartTime", dailyTimePattern, "HH:MM in UTC"),
		copyTagsToBackup: r.boolean("copyTagsToBackups"),
		metadataMode:     choice(r, "metadataConfigurationMode", "", types.MetadataConfigurationModeAutomatic.Values()),
		metadataIOPS:     r.number("metadataIops"),

		exportBeforeDelete: r.boolean("exportBeforeDelete"),
		namespaces:         r.namespaces(provision.ParameterNamespaces),
	}
	for _, group := range p.securityGroups {
		r.addIf(!groupPattern.MatchString(group), "securityGroupIds holds %q: write IDs such as sg-0123456789abcdef0, with commas between", group)
	}
	return p
}

// reader takes typed values out of the parameters. A blank value counts as absent.
type reader struct {
	problems
	values map[string]string
	known  []string
}

func (r *reader) text(key string) string {
	r.known = append(r.known, key)
	return strings.TrimSpace(r.values[key])
}

func (r *reader) matching(key string, pattern *regexp.Regexp, want string) string {
	value := r.text(key)
	r.addIf(value != "" && !pattern.MatchString(value), "%s is %q: write %s", key, value, want)
	return value
}

// timeOfDay adds a missing colon before the minutes. FSx's pattern lets it go, but its minimum length does not.
func (r *reader) timeOfDay(key string, pattern *regexp.Regexp, want string) string {
	value := r.matching(key, pattern, want)
	if !pattern.MatchString(value) {
		return value
	}
	minutes := len(value) - len("MM")
	return strings.TrimSuffix(value[:minutes], ":") + ":" + value[minutes:]
}

func choice[T ~string](r *reader, key string, fallback T, choices []T) T {
	value := r.text(key)
	for _, c := range choices {
		if strings.EqualFold(string(c), value) {
			return c
		}
	}
	r.addIf(value != "", "%s is %q: write one of %v", key, value, choices)
	return fallback
}

func (r *reader) number(key string) int32 {
	value := r.text(key)
	n, err := strconv.ParseInt(value, 10, 32)
	r.addIf(value != "" && (err != nil || n < 0), "%s is %q: write a whole number, with no unit", key, value)
	return int32(n)
}

func (r *reader) boolean(key string) bool {
	value := r.text(key)
	b, err := strconv.ParseBool(value)
	r.addIf(value != "" && err != nil, `%s is %q: write "true" or "false"`, key, value)
	return b
}

func (r *reader) list(key string) (items []string) {
	for item := range strings.SplitSeq(r.text(key), ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}

// namespaces refuses a blank value, which would otherwise open the class to all.
func (r *reader) namespaces(key string) provision.Namespaces {
	value := r.text(key)
	if _, given := r.values[key]; !given {
		return nil
	}
	names, err := provision.ParseNamespaces(value)
	r.addIf(err != nil, "%s: %v", key, err)
	return names
}

func (r *reader) tags(key string) map[string]string {
	tags := map[string]string{}
	for _, pair := range r.list(key) {
		name, value, found := strings.Cut(pair, "=")
		name, value = strings.TrimSpace(name), strings.TrimSpace(value)
		earlier, repeated := tags[name]
		lower := strings.ToLower(name)
		r.addIf(!found || name == "", "%s holds %q: write key=value, with commas between", key, pair)
		r.addIf(repeated && earlier != value, "%s gives %q two values", key, name)
		r.addIf(strings.HasPrefix(lower, "aws:") || strings.HasPrefix(lower, tagPrefix), "%s holds %q: keys that start with aws: or %s are reserved", key, name, tagPrefix)
		r.addIf(!tagPattern.MatchString(name+value) || utf8.RuneCountInString(name) > 128 || utf8.RuneCountInString(value) > 256,
			"%s holds %q: a key has up to 128 and a value up to 256 letters, digits, blanks and _.:/=+-@", key, pair)
		tags[name] = value
	}
	r.addIf(len(tags) > maxExtraTags, "%s has %d tags: at most %d fit beside the controller's own", key, len(tags), maxExtraTags)
	return tags
}

// unknownKeys refuses a key that is only miswritten: to ignore "deploymenttype" would put lasting data on scratch storage.
func (r *reader) unknownKeys() (ignored []string) {
	bare := strings.NewReplacer("_", "", "-", "", " ", "")
	for _, key := range slices.Sorted(maps.Keys(r.values)) {
		if slices.Contains(r.known, key) || strings.HasPrefix(key, "csi.storage.k8s.io/") {
			continue
		}
		meant := slices.IndexFunc(r.known, func(known string) bool {
			return strings.EqualFold(strings.TrimSuffix(known, "s"), strings.TrimSuffix(bare.Replace(key), "s"))
		})
		if meant < 0 {
			ignored = append(ignored, key)
			continue
		}
		r.addIf(true, "%q is not a parameter: write %s", key, r.known[meant])
	}
	return ignored
}
