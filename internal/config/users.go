package config

import (
	"errors"
	"fmt"
	"math"
	"os"
	"os/user"
	"runtime"
	"slices"
	"strconv"
	"strings"
)

// noUsers is the value of api.localUsers that admits nobody. A variable cannot hold an empty list.
const noUsers = "none"

func (api *API) readLocalUsers(l *loader, given choice) {
	if !given.IsSet() {
		api.LocalUsers = slices.Compact([]uint32{0, uint32(os.Geteuid())})
		// The kubelet sets this variable in every container.
		api.AdmitGatewayUser = l.Env("KUBERNETES_SERVICE_HOST").IsSet()
		return
	}
	names := l.list(given.Node)
	if len(names) == 0 || len(names) == 1 && strings.EqualFold(names[0], noUsers) {
		return
	}
	if runtime.GOOS != "linux" {
		l.Wrong(given.Node, "works on Linux only; remove it, since callers here use the token in the state folder")
		return
	}
	for i, name := range names {
		uid, err := parseUser(name)
		if err != nil {
			l.Wrong(given.Node, "entry %d %v", i+1, err)
			continue
		}
		api.LocalUsers = append(api.LocalUsers, uid)
	}
	slices.Sort(api.LocalUsers)
	api.LocalUsers = slices.Compact(api.LocalUsers)
}

// parseUser reads a user's name or numeric id. An id need not be in /etc/passwd.
func parseUser(name string) (uint32, error) {
	switch {
	case strings.EqualFold(name, noUsers):
		return 0, errors.New("is " + noUsers + ", which must stand alone")
	case name == "root":
		return 0, nil // the image has no /etc/passwd
	case strings.Trim(name, "+-0123456789") != "":
		found, err := user.Lookup(name)
		if err != nil {
			return 0, errors.New("is not a user that sideclaw can find; give the numeric id, which `id -u NAME` prints")
		}
		name = found.Uid
	}
	uid, err := strconv.ParseUint(name, 10, 32)
	// The highest value stands for "no user".
	if err != nil || uid == math.MaxUint32 {
		return 0, fmt.Errorf("must be a user's name, or an id from 0 to %d", uint32(math.MaxUint32-1))
	}
	return uint32(uid), nil
}
