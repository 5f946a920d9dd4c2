package config_test

import (
	"fmt"
	"os"
	"os/user"
	"slices"
	"strings"
	"testing"

	"github.com/sideclaw/sideclaw/internal/config"
)

const usersVariable = "SIDECLAW_API_LOCAL_USERS"

func TestLocalUsers(t *testing.T) {
	own := slices.Compact([]int{0, os.Geteuid()})
	for _, c := range []struct {
		world world
		want  string
	}{
		{world{}, fmt.Sprint(own, false)},
		{world{"KUBERNETES_SERVICE_HOST": "192.0.2.1"}, fmt.Sprint(own, true)},
		{world{"KUBERNETES_SERVICE_HOST": "192.0.2.1", usersVariable: "7"}, "[7] false"},
		{world{usersVariable: "65532, root;1000 0"}, "[0 1000 65532] false"},
		{world{ownFile: `{api: {localUsers: [4294967294, "root", "5"]}}`}, "[0 5 4294967294] false"},
		{world{ownFile: `{api: {localUsers: 1000}}`}, "[1000] false"},
		{world{ownFile: `{api: {localUsers: [1]}}`, usersVariable: "2"}, "[2] false"},
		{world{ownFile: `{api: {localUsers: []}}`}, "[] false"},
		{world{usersVariable: "none"}, "[] false"},
	} {
		api := c.world.load(t).API
		if got := fmt.Sprint(api.LocalUsers, api.AdmitGatewayUser); got != c.want {
			t.Errorf("%v: got %s, want %s", c.world, got, c.want)
		}
	}
}

func TestALocalUserByName(t *testing.T) {
	nobody, err := user.Lookup("nobody")
	if err != nil {
		t.Skip("this machine has no user nobody")
	}
	if got := (world{usersVariable: "nobody"}).load(t).API.LocalUsers; fmt.Sprint(got) != "["+nobody.Uid+"]" {
		t.Errorf("got %v, want %s", got, nobody.Uid)
	}
}

func TestWrongLocalUsers(t *testing.T) {
	for value, want := range map[string]string{
		"root,no-such-user": "entry 2 is not a user that sideclaw can find",
		"*":                 "entry 1 is not a user",
		"-1":                "an id from 0 to 4294967294",
		"4294967295":        "an id from 0 to 4294967294",
		"4294967296":        "an id from 0 to 4294967294",
		"none,0":            "must stand alone",
		"[0]":               "separated by commas",
	} {
		_, err := config.Load(world{usersVariable: value}.options(t, t.TempDir()))
		if got := fmt.Sprint(err); !strings.Contains(got, usersVariable) || !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", value, got, want)
		}
	}
}
