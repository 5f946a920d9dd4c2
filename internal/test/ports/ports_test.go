package ports

import (
	"net"
	"strconv"
	"testing"
)

func TestAServerCanComeAndGoOnAHeldPort(t *testing.T) {
	held := Hold(t)
	address := "127.0.0.1:" + held
	number, _ := strconv.Atoi(held)
	for range 3 {
		if _, _, err := Reserve(number); err == nil {
			t.Fatal("the port was reserved twice")
		}
		listener, err := net.Listen("tcp", address)
		if err != nil {
			t.Fatal(err)
		}
		conn, err := net.Dial("tcp", address)
		if err != nil {
			t.Fatal(err)
		}
		_ = listener.Close()
		_ = conn.Close()
	}
}

// Were the 200 ports free, dozens of these 5,000 listeners would get one.
func TestNobodyIsGivenAHeldPort(t *testing.T) {
	held := map[string]bool{}
	for range 200 {
		held["127.0.0.1:"+Hold(t)] = true
	}
	for range 5000 {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		_ = listener.Close()
		if held[listener.Addr().String()] {
			t.Fatalf("a listener was given %s", listener.Addr())
		}
	}
}
