package hub

import (
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/sideclaw/sideclaw/connectors/wire"
	"github.com/sideclaw/sideclaw/internal/task"
)

func TestWhichFramesEarnTrust(t *testing.T) {
	owner, friend := from("me", `"kind":"owner"`), `"user_id":"friend"`
	const nulls = `,"sender_access":null,"from_supervisor":null`
	for want, frames := range map[task.Trust][]string{
		task.Owner: {
			owner, owner + nulls, owner + `,"from_supervisor":""`, owner + `,"sender_access":{"kind":"owner"}`,
			from("me", `"kind":"owner","id":null,"name":"cut \ud83d","permission":null`),
		},
		task.Trusted: {
			friend, friend + nulls + `,"frame":null`, friend + `,"frame":{}`, friend + `,"frame":{"from":null}`,
			friend + `,"sender_access":{"kind":"user"}`, from("friend", `"kind":"user"`), from("friend", `"kind":"owner"`),
		},
		task.Guest: {
			owner + `,"sender_access":{"kind":"group"}`, owner + `,"sender_access":{"kind":"user","permission":"act"}`,
			owner + `,"from_supervisor":"boss"`, owner + `,"from_supervisor":false`, owner + `,"sender_access":{}`,
			`"user_id":"me","frame":{"session":"group:g","from":{"kind":"owner"}}`,
			`"user_id":{"String":"me"},"frame":{"from":{"kind":"owner"}}`, `"user_id":{"message":"friend"}`,
			`"user_id":"stranger",` + friend, friend + `,"user_\u0069d":"friend"`,
			friend + `,"from_supervisor":"boss"`, friend + `,"from_supervisor":"boss","from_supervisor":null`,
			friend + `,"sender_access":"group"`, friend + `,"sender_access":{"kind":"group"}`,
			friend + `,"sender_access":{"permission":"chat"}`, friend + `,"frame":{"from":"agent:bot"}`,
			friend + `,"frame":"{\"from\":{\"kind\":\"agent\"}}"`, friend + `,"frame":{"session":"group:g"}`,
			from("friend", ``), from("friend", `"name":"bot"`), from("friend", `"kind":null`), from("friend", `"kind":""`),
			from("friend", `"Kind":"agent"`), from("friend", `"kind":"robot"`), from("me", `"kind":"agent","kind":"owner"`),
		},
	} {
		for _, metadata := range frames {
			if got := parse(t, "t", metadata).Trust; got != want {
				t.Errorf("%s: got %s, want %s", metadata, got, want)
			}
		}
	}
}

// bearsOnTrust lists the members of a frame whose damage must make a guest.
var bearsOnTrust = strings.Fields(`params params.metadata params.metadata.user_id params.metadata.from_supervisor
	params.metadata.sender_access params.metadata.sender_access.kind params.metadata.sender_access.permission
	params.metadata.frame params.metadata.frame.session params.metadata.frame.from params.metadata.frame.from.kind
	params.metadata.frame.from.id params.metadata.frame.from.permission`)

func fullFrame(userID, kind string) string {
	return fmt.Sprintf(`{"id":"h","params":{"id":"t","sessionId":"s","message":{"parts":["hi"]},"metadata":{
		"user_id":%[1]q,"from_supervisor":"","chat_id":"c","body":"b","blocks":[],"protocol":{"text":"p"},
		"sender_access":{"kind":%[2]q,"permission":"act"},
		"frame":{"cause":"message","session":"","rendered":"r",
			"from":{"kind":%[2]q,"id":%[1]q,"name":"N","owner_name":"O","permission":"act"}}}}}`, userID, kind)
}

// member is a value in a frame, and the offset at which it starts.
type member struct {
	Path, Raw string
	Index     int
}

// members lists every member of an object, at every depth.
func members(object member) (all []member) {
	decoder := jsontext.NewDecoder(strings.NewReader(object.Raw), jsontext.AllowDuplicateNames(true))
	if open, _ := decoder.ReadToken(); open.Kind() != '{' {
		return nil
	}
	for decoder.PeekKind() == '"' {
		key, _ := decoder.ReadToken()
		path := strings.TrimPrefix(object.Path+"."+key.String(), ".")
		value, _ := decoder.ReadValue()
		found := member{path, string(value), object.Index + int(decoder.InputOffset()) - len(value)}
		all = append(append(all, found), members(found)...)
	}
	return all
}

// mutations returns what can stand in a member's place: its value in every other type, or the member twice.
func mutations(value member) []string {
	key := value.Path[strings.LastIndex(value.Path, ".")+1:]
	again := fmt.Sprintf(",%q:", key)
	all := []string{
		"true", "false", "[]", "[" + value.Raw + "]",
		value.Raw + again + value.Raw, "null" + again + value.Raw, value.Raw + again + "null",
	}
	if strings.HasPrefix(value.Raw, "{") {
		return append(all, "0", `""`, string(wire.Encode(value.Raw)))
	}
	all = append(all, "{}", `{"String":`+value.Raw+`,"Valid":true}`, `{"message":`+value.Raw+`}`)
	if key != "id" { // a number is a valid id
		all = append(all, "0")
	}
	return all
}

func replaceValue(data string, old member, with string) string {
	return data[:old.Index] + with + data[old.Index+len(old.Raw):]
}

func TestDamageToAFrameNeverEarnsOrKeepsTrust(t *testing.T) {
	frames := []string{
		fullFrame("me", "owner"), fullFrame("friend", "user"),
		fullFrame("me", "agent"), fullFrame("friend", "agent"), fullFrame("friend", "group"), fullFrame("pat", "owner"),
	}
	var intact []task.Task
	for _, data := range frames {
		intact = append(intact, parseFrame(t, data))
	}
	if intact[0].Trust != task.Owner || intact[1].Trust != task.Trusted {
		t.Fatalf("the intact frames are %s and %s", intact[0].Trust, intact[1].Trust)
	}
	check := func(original int, data string, mustBeGuest bool) {
		t.Helper()
		got, want := parseFrame(t, data), intact[original].Trust
		if mustBeGuest {
			want = task.Guest
		}
		if got.Trust != want {
			t.Fatalf("got %s, want %s: %s", got.Trust, want, data)
		}
		for i, other := range intact {
			if got.Conversation == other.Conversation && (i != original || mustBeGuest) {
				t.Fatalf("it is in the conversation of %s: %s", frames[i], data)
			}
		}
	}

	// The envelope's id stays, so that no task lacks one.
	damageable := func(data string) []member { return members(member{Raw: data})[1:] }
	for i, data := range frames {
		for _, value := range damageable(data) {
			for _, mutation := range mutations(value) {
				check(i, replaceValue(data, value, mutation), slices.Contains(bearsOnTrust, value.Path))
			}
		}
	}

	all := damageable(frames[0])
	random := rand.New(rand.NewPCG(1, 2))
	for range 5000 {
		i := random.IntN(len(frames))
		data, mustBeGuest := frames[i], false
		for _, pick := range random.Perm(len(all))[:2+random.IntN(3)] {
			left := damageable(data)
			at := slices.IndexFunc(left, func(m member) bool { return m.Path == all[pick].Path })
			if at >= 0 {
				choices := mutations(left[at])
				data = replaceValue(data, left[at], choices[random.IntN(len(choices))])
				mustBeGuest = mustBeGuest || slices.Contains(bearsOnTrust, left[at].Path)
			}
		}
		check(i, data, mustBeGuest)
	}
}

func TestUnreadableSendersShareNoConversation(t *testing.T) {
	one := parse(t, "t", `"user_id":"pat","frame":{"from":"agent:scout"}`)
	two := parse(t, "t", `"user_id":"pat","frame":{"from":"agent:clerk"}`)
	if one.Conversation == two.Conversation {
		t.Error("two agents share a conversation")
	}
}

func TestTheOwnerIsKnownOnlyFromAReadableID(t *testing.T) {
	for _, c := range []struct{ claims, registration, want string }{
		{`{"sub":"me"}`, `{}`, "me"},
		{`{"exp":"soon","sub":"me"}`, `{"owner_user_id":null}`, "me"},
		{`{"sub":"me","SUB":"pat"}`, `{"owner_user_id":""}`, "me"},
		{`{"sub":"account"}`, `{"owner_user_id":"me"}`, "me"},
		{`{"sub":["me"]}`, `{}`, ""},
		{`{"sub":"me","sub":"pat"}`, `{}`, ""},
		{`{"sub":"me"`, `{}`, ""},
		{`{"sub":"me"}`, `{"owner_user_id":{"message":"pat"}}`, ""},
		{`{"sub":"me"}`, `{"owner_user_id":true}`, ""},
		{`{"sub":"me"}`, `{"owner_user_id":"me","owner_user_id":"pat"}`, ""},
	} {
		signed := "e30." + base64.RawURLEncoding.EncodeToString([]byte(c.claims)) + ".c2ln"
		s := &session{Hub: &Hub{log: quiet}, token: token{owner: subject(signed)}}
		s.learnOwner(wire.Get[registrationResult](wire.Raw(c.registration)).OwnerID)
		if s.token.owner != c.want {
			t.Errorf("%s and %s: the owner is %q, want %q", c.claims, c.registration, s.token.owner, c.want)
		}
	}
}
