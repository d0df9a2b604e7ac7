// Command writer writes and syncs in a lab guest, and tells the test at once how each write ended.
//
//	writer -report ADDRESS -every DURATION PATH...
//
// A path that is a file is rewritten. In a path that is a directory, each round makes a new file that is named by the
// round's number. No path waits for another. Each write sends a line to the TCP address: "ok ROUND PATH" once the data
// is synced, or "failed ROUND PATH". The program ends when that connection does.
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

func main() {
	address := flag.String("report", "", "where the test listens")
	every := flag.Duration("every", time.Second, "how often to write each path")
	flag.Parse()
	report, err := net.Dial("tcp", *address)
	if err != nil {
		log.Fatal(err)
	}
	for _, path := range flag.Args() {
		write, err := open(path)
		if err != nil {
			log.Fatal(err)
		}
		go repeat(write, *every, path, report)
	}
	_, _ = io.Copy(io.Discard, report)
}

// open returns the function that does one round in a path.
func open(path string) (func(round int) error, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if info.IsDir() {
		return func(round int) error { return create(path, round) }, nil
	}
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	return func(round int) error { return store(file, round) }, err
}

func repeat(write func(round int) error, every time.Duration, path string, report io.Writer) {
	ticks := time.Tick(every)
	for round := 1; ; round++ {
		result := "ok"
		if err := write(round); err != nil {
			log.Print(err)
			result = "failed"
		}
		fmt.Fprintln(report, result, round, path)
		<-ticks
	}
}

func create(dir string, round int) error {
	file, err := os.Create(filepath.Join(dir, strconv.Itoa(round)))
	if err != nil {
		return err
	}
	return errors.Join(store(file, round), file.Close())
}

// store writes 1,000 lines that each hold the round's number.
func store(file *os.File, round int) error {
	if _, err := file.WriteAt([]byte(strings.Repeat(fmt.Sprintln(round), 1000)), 0); err != nil {
		return err
	}
	return file.Sync()
}
