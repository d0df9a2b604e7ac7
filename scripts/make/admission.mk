.PHONY: bench-admission

bench-admission: tools ## Time the admission webhooks at 200 pods a second
	go test -run '^$$' -bench Admission -benchtime 1x -count 3 ./agent/controller/admission

bench: bench-admission
