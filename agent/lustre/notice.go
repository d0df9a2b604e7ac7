package lustre

import (
	"errors"
	"strconv"
	"strings"

	"github.com/lustre-agent/lustre-agent/agent/nid"
)

// Notice is the MGS's word that a target has started, which Lustre calls imperative recovery.
// It arrives as a setting of the import's file, though it is an order to be given once.
type Notice struct {
	Instance Instance
	Target   Import
	Server   nid.NID
	// Start counts the target's starts.
	Start uint32
}

// ParseNotice takes only the exact form osc.DEVICE.import=connection=NID::START. Without the start, the write would cut a working connection.
func ParseNotice(name, value string) (notice Notice, ok bool) {
	parts := strings.Split(name, ".")
	connection, isConnection := strings.CutPrefix(value, "connection=")
	server, start, _ := strings.Cut(connection, "::")
	if len(parts) != 3 || parts[2] != "import" || !isConnection || strings.Contains(name, "/") {
		return notice, false
	}
	notice.Instance, notice.Target, ok = parseDevice(parts[1])
	number, err := strconv.ParseUint(start, 10, 32)
	notice.Server, notice.Start = parseConnection(server), uint32(number)
	return notice, ok && err == nil && notice.Server != nid.NID{}
}

func (t tree) pass(notices []Notice) error {
	var errs []error
	for _, n := range notices {
		value := "connection=" + n.Server.String() + "::" + strconv.FormatUint(uint64(n.Start), 10)
		errs = append(errs, t.writeFile(Mount{Instance: n.Instance}.dir(n.Target)+"import", value))
	}
	return errors.Join(errs...)
}
