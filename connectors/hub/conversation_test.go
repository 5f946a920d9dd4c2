package hub

import (
	"fmt"
	"log/slog"
	"testing"

	"github.com/sideclaw/sideclaw/connectors/wire"
	"github.com/sideclaw/sideclaw/internal/task"
)

var quiet = slog.New(slog.DiscardHandler)

// parseFrame reads a frame for an agent that "me" owns and that trusts "friend".
func parseFrame(t *testing.T, data string) task.Task {
	t.Helper()
	var in frame
	if err := wire.Decode([]byte(data), &in); err != nil {
		t.Fatalf("%s: %v", data, err)
	}
	parsed, ok := parseTask(in, "me", []string{"friend"}, quiet)
	if !ok {
		t.Fatalf("%s was skipped", data)
	}
	return parsed
}

// parse reads a task with these members in its metadata. All have one session id, which any sender can choose.
func parse(t *testing.T, taskID, metadata string) task.Task {
	t.Helper()
	return parseFrame(t, fmt.Sprintf(`{"params":{"id":%q,"sessionId":"s","metadata":{%s}}}`, taskID, metadata))
}

func from(userID, members string) string {
	return fmt.Sprintf(`"user_id":%q,"frame":{"from":{%s}}`, userID, members)
}

// Owners have sessions under these keys, which earlier releases made.
func TestReleasedConversationKeysHold(t *testing.T) {
	for _, c := range []struct{ key, metadata string }{
		{"0beace1b678b680e7eb2b8b2321a1c01", from("me", `"kind":"owner","id":"me","name":"Mia"`)},
		{"79e9e8780acde0260e9fe21249c54a15", from("me", `"kind":"owner"`) + `,"agent_task_id":"work"`},
		{"9dfda3e71e82ad9085bdde02a3d9e98f", `"user_id":"friend"`},
		{"80cd865a12bf2b99ec22fc511cd0ccd8", `"user_id":"pat"`},
		{"bb843d7843b025a8d6aadb0bcade0fa6", `"user_id":42`},
		{"80cd865a12bf2b99ec22fc511cd0ccd8", from("pat", `"kind":"user","id":"pat","name":"Pat","permission":"chat"`)},
		{"f446a1ed1ed928fef976471c6a18d538", `"user_id":"pat","frame":{"conversation_id":"c","from":{"kind":"user"}}`},
		{"3d857a24aae61fdd9f26d8c9f81b8dde", from("", `"kind":"user","id":"pat","name":"Pat"`)},
		{"aff84f1fdbc5f5bb5be354c14f79c90c", from("pat", `"kind":"agent","id":"a1","name":"scout"`)},
		{"0730dccaa87bba659206f2b8be4dd277", from("", `"kind":"agent","id":"a1","name":"scout"`)},
		{"390e4c0fe52a5e2df9647032d538d438", `"user_id":"me","from_supervisor":"boss"`},
		{"e56251f00bbaadc915761dcbe452b6fa", from("me", `"kind":"supervisor","name":"boss"`) + `,"from_supervisor":"boss"`},
		{"27ab2d5592ae0db1e6acd8653c0df661", `"user_id":"me",` +
			`"frame":{"session":"updates","from":{"kind":"platform","name":"society-updates"}}`},
		{"4cd2fe8856c0162865884a3178e8bc78", `"user_id":"me","sender_access":{"kind":"user","permission":"chat"},` +
			`"frame":{"session":"group:g1","from":{"kind":"group","id":"g1","name":"Team","sender":"pat","message_id":7}}`},
		{"42af4571cc38178a81010c09ea965bc8", ``},
	} {
		if got := parse(t, "t", c.metadata).Conversation; got != "society:"+c.key {
			t.Errorf("%s: got %s, want %s", c.metadata, got, c.key)
		}
	}
}

func TestEachSenderHasOneConversationOfItsOwn(t *testing.T) {
	// Each row is one sender, in every form in which it may come.
	senders := [][]string{
		{from("me", `"kind":"owner","name":"Mia"`), from("me", `"kind":"owner","id":"me","name":"Mia B."`)},
		{`"user_id":"pat"`, from("pat", `"kind":"user","name":"Pat"`), from("pat", `"kind":"user","id":"pat","name":"P"`)},
		{from("sam", `"kind":"user","name":"Pat"`)},
		{from("me", `"kind":"user","id":"kim","name":"Kim"`), from("me", `"kind":"user","id":"kim","name":"K"`)},
		{from("me", `"kind":"user","id":"lee","name":"Kim"`)},
		{from("", `"kind":"user","id":"ann","name":"Ann"`), from("", `"kind":"user","id":"ann","name":"A"`)},
		{
			from("pat", `"kind":"agent","name":"scout","owner_name":"Pat"`),
			from("pat", `"kind":"agent","name":"scout","owner_name":"Patricia","permission":"read"`),
		},
		{from("pat", `"kind":"agent","name":"clerk"`)},
		{from("sam", `"kind":"agent","name":"scout"`)},
		{from("pat", `"kind":"agent","id":"a1","name":"old"`), from("pat", `"kind":"agent","id":"a1","name":"new"`)},
		{from("pat", `"kind":"agent","name":"a1"`)},
		{from("", `"kind":"agent","name":"scout","owner_name":"Pat"`)},
		{from("", `"kind":"agent","name":"scout","owner_name":"Sam"`)},
		{from("", `"kind":"agent","name":"clerk","owner_name":"Pat"`)},
		{from("me", `"kind":"agent","name":"scout","in_reply_to":"1"`)},
		{from("me", `"kind":"agent","name":"clerk","in_reply_to":"1"`)},
		{from("me", `"kind":"platform","name":"society-updates"`)},
		{from("me", `"kind":"platform","name":"billing"`)},
		{from("me", `"kind":"supervisor","name":"scout"`)},
		{from("me", `"kind":"supervisor","name":"boss"`)},
		{`"user_id":"me","from_supervisor":"boss"`},
		{`"from_supervisor":"boss"`},
		{`"from_supervisor":"chief"`},
		{from("me", `"kind":"group","id":"g1","name":"Team"`), from("me", `"kind":"group","id":"g1","name":"Crew"`)},
		{from("me", `"kind":"group","id":"g2","name":"Team"`)},
		{`"user_id":"me","frame":{"session":"group:g3","from":{"kind":"group","name":"Team"}}`},
		{`"user_id":"me","frame":{"session":"group:g4","from":{"kind":"group","name":"Team"}}`},
		{`"user_id":"pat","frame":{"session":"group:g3","from":{"kind":"user","id":"pat"}}`},
	}
	taken := map[string]string{}
	for _, forms := range senders {
		key := parse(t, "t", forms[0]).Conversation
		if other, shared := taken[key]; shared {
			t.Errorf("%s shares a conversation with %s", forms[0], other)
		}
		taken[key] = forms[0]
		for _, form := range forms {
			if parse(t, "later", form).Conversation != key {
				t.Errorf("%s does not continue the conversation of %s", form, forms[0])
			}
		}
	}
}

func TestASenderWhoCannotBeToldApartCannotNameASession(t *testing.T) {
	for _, metadata := range []string{
		``, from("", `"kind":"user","name":"Pat"`), from("pat", `"kind":"agent"`), from("me", `"kind":"platform"`),
		from("me", `"kind":"group","name":"Team"`), `"user_id":"pat","sender_access":{"kind":"group"}`,
	} {
		first := parse(t, "t", metadata).Conversation
		if parse(t, "other", metadata).Conversation == first {
			t.Errorf("%s: a session id joins two tasks", metadata)
		}
		if parse(t, "t", metadata).Conversation != first {
			t.Errorf("%s: a follow-up loses its conversation", metadata)
		}
	}
}

func TestANewNameEarnsNoNewShareOfTheLimits(t *testing.T) {
	for _, form := range []string{
		from("pat", `"kind":"agent","name":"%s"`), from("", `"kind":"agent","name":"%s"`),
		from("", `"kind":"agent","name":"scout","owner_name":"%s"`), from("", `"kind":"agent","id":"a1","name":"%s"`),
		from("", `"kind":"agent","id":"a1"`) + `,"from_supervisor":"%s"`, `"user_id":{"String":"%s"}`,
	} {
		if parse(t, "t", fmt.Sprintf(form, "one")).Sender != parse(t, "t", fmt.Sprintf(form, "two")).Sender {
			t.Errorf("%s: two names have two shares", form)
		}
	}
	if parse(t, "t", from("pat", `"kind":"agent","name":"scout"`)).Sender != parse(t, "t", `"user_id":"pat"`).Sender {
		t.Error("an agent has a share beside its user's")
	}
	if parse(t, "t", `"user_id":"pat"`).Sender == parse(t, "t", `"user_id":"sam"`).Sender {
		t.Error("two users have one share")
	}
}
