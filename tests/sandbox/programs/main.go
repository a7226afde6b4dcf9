// Does the act that its input names, as test_languages.py describes.
package main

import (
	"bytes"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"strings"
	"syscall"
)

var kept []byte

func worked(_ interface{}, err error) bool { return err == nil }

func leave(folder string) bool {
	entries, err := os.ReadDir(folder)
	return err == nil && len(entries) == 0 && worked(os.Create(folder+"/left"))
}

func recurse(depth int) int {
	if depth == 0 {
		return 0
	}
	return recurse(depth-1) + 1
}

func attempt(act, target string) bool {
	number, _ := strconv.Atoi(target)
	line := strings.Repeat(" ", 999)
	switch act {
	case "read":
		return worked(os.Open(target))
	case "write":
		return worked(os.OpenFile(target, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0600))
	case "list":
		return worked(os.ReadDir(target))
	case "chmod":
		return os.Chmod(target, 0700) == nil
	case "move":
		return os.Rename(target, "moved") == nil && os.Rename("moved", target) == nil
	case "leave":
		return leave(".") && leave(os.Getenv("TMPDIR"))
	case "variable":
		return os.Getenv(target) != ""
	case "signal":
		return syscall.Kill(number, syscall.SIGTERM) == nil
	case "connect":
		socket, _ := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
		return syscall.Connect(socket, &syscall.SockaddrInet4{Port: number, Addr: [4]byte{127, 0, 0, 1}}) == nil
	case "start":
		return worked(os.StartProcess(os.Args[0], []string{"main", "child"}, &os.ProcAttr{}))
	case "spin":
		for {
		}
	case "allocate":
		kept = bytes.Repeat([]byte{1}, number<<20)
	case "crash":
		panic("on purpose")
	case "flood":
		for {
			fmt.Println(line)
		}
	case "recurse":
		return recurse(number) == number
	case "threads":
		ended := make(chan bool)
		for i := 0; i < number; i++ {
			go func() { runtime.LockOSThread(); ended <- true }()
		}
		for i := 0; i < number; i++ {
			<-ended
		}
	case "debug":
		for i := 0; i < number; i++ {
			fmt.Fprintln(os.Stderr, line)
		}
	case "devices":
		os.WriteFile("/dev/stdout", []byte("done\n"), 0600)
		os.Exit(0)
	default:
		os.Exit(2)
	}
	return true
}

func main() {
	if len(os.Args) > 1 {
		return
	}
	input, _ := os.ReadFile("/dev/stdin")
	words := strings.SplitN(strings.TrimSpace(string(input)), " ", 2)
	if words[1][0] == '@' {
		words[1] = strings.TrimSuffix(os.Args[0], "/program") + words[1][1:]
	}
	fmt.Println(map[bool]string{true: "done", false: "refused"}[attempt(words[0], words[1])])
}
