package lustre

// ReadUnder reads the only mount in a copy of the kernel's files, whose directory lustre is under root.
func ReadUnder(root string) (Instance, Client, error) {
	t := tree{roots: []string{root}}
	m := Mount{Instance: t.instances()[0], MGS: t.devices("mgc")[0][len("MGC"):]}
	client, err := t.read(m, false)
	return m.Instance, client, err
}
