// Go that calls C that calls Go, for os.Args[1] milliseconds once standard input has ended.
package main

// extern void c_middle(void);
// extern void c_burn(void);
import "C"

import (
	"fmt"
	"io"
	"os"
	"strconv"
	"time"
)

var sink uint64

func inlined(value uint64) uint64 {
	for round := 0; round < 20; round++ { value = value*value + 1 } // line 19
	return value
}

//go:noinline
func burn() {
	for round := 0; round < 100000; round++ {
		sink = inlined(sink)
	}
}

//export goCallback
func goCallback() { burn() }

//go:noinline
func throughC() { C.c_middle() }

//go:noinline
func inC() { C.c_burn() }

//go:noinline
func allocate() {
	var kept [][]byte
	for round := 0; round < 20000; round++ {
		kept = append(kept, make([]byte, 100))
	}
	sink += uint64(len(kept))
}

func main() {
	fmt.Println("ready")
	io.ReadAll(os.Stdin)
	milliseconds, _ := strconv.Atoi(os.Args[1])
	work := map[string]func(){"go": burn, "c": inC, "callback": throughC, "gc": allocate}[os.Args[2]]
	for end := time.Now().Add(time.Duration(milliseconds) * time.Millisecond); time.Now().Before(end); {
		work()
	}
}
