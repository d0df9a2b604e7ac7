package lab

import (
	"cmp"
	"context"
	"fmt"
)

// Server is a guest that serves Lustre targets from memory. It has Lustre's tools.
// A target does not survive an unmount, so make outages with [Lab.Inject].
type Server struct {
	*Guest
	hasMGS bool
}

// ServerOptions describe a [Server].
type ServerOptions struct {
	// GuestOptions has other defaults here: the name "server", 3 GiB, and the newest Lustre that has a server.
	GuestOptions
	// LNetParameters are more parameters for the lnet module, such as "accept_port=6988".
	LNetParameters string
}

// BootServer boots a guest and starts LNet on its first NIC, as network tcp. It has no targets yet.
func (l *Lab) BootServer(ctx context.Context, options ServerOptions) (*Server, error) {
	tree, err := findLustre("version with the in-memory server (osd_wbcfs)", func(t LustreTree) bool { return t.Server })
	if err != nil {
		return nil, err
	}
	options.Name = cmp.Or(options.Name, "server")
	options.Lustre = cmp.Or(options.Lustre, tree.Version)
	options.MemoryMiB = cmp.Or(options.MemoryMiB, 3072)
	g, err := l.Boot(ctx, options.GuestOptions)
	if err != nil {
		return nil, err
	}
	if err := g.InstallLustreTools(ctx); err != nil {
		return nil, err
	}
	// The debug log and the default number of threads cost an emulated CPU dearly.
	_, err = g.Run(ctx, `modprobe libcfs libcfs_debug=0x2060400
modprobe lnet 'networks=tcp(eth0)' `+options.LNetParameters+`
modprobe -a ksocklnd lfsck lquota osd_wbcfs mgs mdd mdt lod ofd osp`)
	return &Server{Guest: g}, err
}

// NID is the server's address on LNet.
func (s *Server) NID() string { return s.Addr().String() + "@tcp" }

// Source is what a client mounts for a file system whose MGS is here.
func (s *Server) Source(fsName string) string { return s.NID() + ":/" + fsName }

// AddFileSystem starts a file system that has its MGS, its MDT and so many OSTs here. Any UID may use it.
func (s *Server) AddFileSystem(ctx context.Context, fsName string, osts int) error {
	data := "mgsnode=" + s.NID()
	if !s.hasMGS {
		data = "mgs,param=" + data
	}
	if err := s.mountTarget(ctx, fsName+"-MDT0000", data); err != nil {
		return err
	}
	s.hasMGS = true
	if _, err := s.Run(ctx, "lctl set_param "+Quote("mdt."+fsName+"-MDT0000.identity_upcall=NONE")); err != nil {
		return err
	}
	for index := range osts {
		if err := s.AddOST(ctx, s, fsName, index); err != nil {
			return err
		}
	}
	return nil
}

// AddOST starts an OST here for a file system of mgs, and returns once the MDT has connected to it.
func (s *Server) AddOST(ctx context.Context, mgs *Server, fsName string, index int) error {
	name := fmt.Sprintf("%s-OST%04x", fsName, index)
	if err := s.mountTarget(ctx, name, "mgsnode="+mgs.NID()); err != nil {
		return err
	}
	_, err := mgs.Run(ctx, "until lctl get_param -n "+Quote("osp."+name+"-osc-MDT0000.prealloc_status")+" | grep -qx 0; do sleep 1; done")
	return err
}

func (s *Server) mountTarget(ctx context.Context, name, data string) error {
	dir := Quote("/srv/" + name)
	data = "osd=osd-wbcfs," + data + ",virgin,update,svname=" + name + ",device=lustre-wbcfs"
	_, err := s.Run(ctx, "mkdir -p "+dir+"; mount --internal-only -t lustre_tgt -o "+Quote(data)+" lustre-wbcfs "+dir+" || { dmesg | tail; false; }")
	return err
}
