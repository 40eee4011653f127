// Calls whose stacks grow and move, that change threads, and that panic.
package main

import (
	"fmt"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"time"
)

var descents, naps, risks atomic.Int64

//go:noinline
func descend(depth int) int {
	descents.Add(1)
	var room [64]int
	room[depth%64] = depth
	if depth == 1 {
		return 0
	}
	return descend(depth-1) + room[(depth+1)%64] + 1
}

//go:noinline
func nap() {
	naps.Add(1)
	time.Sleep(2 * time.Millisecond)
}

//go:noinline
func risk(round int) {
	risks.Add(1)
	if round%2 == 1 {
		panic("a bad round")
	}
}

func main() {
	fmt.Println("ready")
	io.ReadAll(os.Stdin)
	var group sync.WaitGroup
	var sum atomic.Int64
	for worker := 0; worker < 8; worker++ {
		group.Add(1)
		go func() {
			defer group.Done()
			sum.Add(int64(descend(1000)))
			for round := 0; round < 10; round++ {
				nap()
				func() {
					defer func() { recover() }()
					risk(round)
				}()
			}
		}()
	}
	group.Wait()
	fmt.Printf("calls main.descend %d\ncalls main.nap %d\ncalls main.risk %d\n", descents.Load(), naps.Load(), risks.Load())
	fmt.Println("sum", sum.Load())
	os.Exit(3)
}
