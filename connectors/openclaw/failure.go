package openclaw

import (
	"errors"
	"strings"

	"github.com/sideclaw/sideclaw/internal/fault"
)

var errAborted = errors.New("it was aborted on the gateway")

// cause is why a turn failed, as far as that changes what sideclaw does about it.
type cause int

const (
	otherFailure cause = iota
	// notRunsFault is a failure that says nothing of the model or the session, such as an abort or an unsafe guest.
	notRunsFault
	sessionArchived
	// sessionEnded and sessionPaused are the gateway's refusals of all further work in a session.
	sessionEnded
	sessionPaused
	slotsFull
	noTools
	noCredit
	// keyDisabled follows noCredit or badCredentials, and does not say which.
	keyDisabled
	badCredentials
	// forbidden is HTTP 403, with which providers refuse a key and also a text that their moderation has flagged.
	forbidden
	// compactionFailed leaves a full session as it was, and no trace in its history.
	compactionFailed
	unknownModel
	providerDown
	// rejected is the provider's refusal of something in the request, which may lie anywhere in the history.
	rejected
)

// causePhrases are parts of the gateway's messages, in lower case. A final response, agent.wait and the history
// have only such words in common. The first match counts, so a rejection among other troubles is not taken for one.
var causePhrases = []struct {
	cause   cause
	phrases []string
}{
	{sessionArchived, []string{"is archived. restore it"}},
	{sessionEnded, []string{"ended during restart recovery"}},
	{sessionPaused, []string{"is paused as a precaution"}},
	{slotsFull, []string{"live runtime limit"}},
	{noTools, []string{"no callable tools remain"}},
	{keyDisabled, []string{"auth/billing failure"}},
	{noCredit, []string{"billing error", "billing issue", "(billing)", "http 402"}},
	{compactionFailed, []string{"compaction required but failed"}},
	{forbidden, []string{"http 403"}},
	// The provider's own words follow these, and may hold any of the phrases below.
	{rejected, []string{"llm request rejected:"}},
	{badCredentials, []string{"authentication", "api key", "auth profile", "(auth)", "(auth_permanent)", "http 401"}},
	{unknownModel, []string{"model was not found", "model not found", "unknown model", "model is unavailable", "(model_not_found)"}},
	{providerDown, []string{
		"rate limit", "rate-limit", "rate_limit", "overloaded", "at capacity", "internal error", "server_error", "http 429", "http 5",
		"timed out", "(timeout)", "connection", "network", "temporarily unavailable", "html error page", "tls certificate",
	}},
	{rejected, []string{
		"rejected", "context overflow", "(format)", "(context_overflow)", "http 400", "http 413", "http 422",
		"message ordering conflict", "session history", "provider session expired",
	}},
}

func causeOf(failure error) cause {
	if fault.ReasonOf(failure) != fault.Internal || errors.Is(failure, errAborted) {
		return notRunsFault
	}
	message := strings.ToLower(failure.Error())
	for _, known := range causePhrases {
		for _, phrase := range known.phrases {
			if strings.Contains(message, phrase) {
				return known.cause
			}
		}
	}
	return otherFailure
}
