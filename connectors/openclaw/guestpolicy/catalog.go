package guestpolicy

import (
	"maps"
	"slices"
	"strings"
)

const (
	// Server is the name under which OpenClaw knows /mcp/guest.
	Server = "sideclaw-guest"
	// ServerTools matches the tools of /mcp/guest.
	ServerTools = Server + "__*"
	// mcpPlugin is the plugin that OpenClaw files every MCP tool under.
	mcpPlugin = "bundle-mcp"
)

// ServerToolNames are the tools that /mcp/guest always offers.
var ServerToolNames = strings.Fields(`search_agents read_channel_memory update_channel_memory
	arp_list_topics arp_create_topic arp_move_messages arp_list_messages arp_raise_attention`)

// aliases are the other names that OpenClaw takes for a tool.
var aliases = map[string]string{
	"bash": "exec", "apply-patch": "apply_patch", "cron": "automations", "update_plan": "progress_card",
}

// implied maps a tool to the one that OpenClaw allows along with it.
var implied = map[string]string{"write": "apply_patch", "canvas": "show_widget"}

// groups holds each of OpenClaw's own tools once. The manual's table of them is incomplete.
var groups = map[string][]string{
	"group:fs":      strings.Fields("ls read write edit apply_patch"),
	"group:runtime": strings.Fields("exec process code_execution secrets"),
	"group:web":     strings.Fields("web_search web_fetch x_search"),
	"group:memory":  strings.Fields("memory_search memory_get"),
	"group:sessions": strings.Fields(`sessions sessions_list sessions_history sessions_search sessions_send
		sessions_spawn sessions_yield session_status subagents agents_wait suggest_task dismiss_task
		conversations_list conversations_send conversations_turn github_identity_status github_publish`),
	"group:ui":         strings.Fields("browser screen theme dashboard terminal portal canvas show_widget"),
	"group:messaging":  strings.Fields("message"),
	"group:automation": strings.Fields("heartbeat_respond automations gateway plugins openclaw"),
	"group:nodes":      strings.Fields("nodes computer mobile_ui"),
	"group:agents": strings.Fields(`agents_list get_goal create_goal update_goal progress_card ask_user
		skill_workshop`),
	"group:media": strings.Fields("view_image image_generate music_generate video_generate tts pdf"),
}

var (
	coreTools = slices.Sorted(slices.Values(slices.Concat(slices.Collect(maps.Values(groups))...)))
	// openclawGroup is group:openclaw, which overlaps the others.
	openclawGroup = without(coreTools, strings.Fields("ls read write edit apply_patch exec process canvas"))
)

// profiles are the allow lists behind tools.profile. The profile "full" has none.
var profiles = map[string][]string{
	"minimal": {"session_status", "gateway"},
	"messaging": strings.Fields(`bundle-mcp message secrets sessions sessions_* conversations_* subagents
		session_status theme gateway ask_user`),
	"coding": append(without(coreTools, strings.Fields(`browser canvas show_widget message heartbeat_respond
		openclaw nodes computer mobile_ui agents_list tts pdf`)), mcpPlugin),
}

// sandboxAllow is what a sandboxed session may use unless tools.sandbox.tools says otherwise.
var sandboxAllow = strings.Fields(`exec process group:fs view_image sessions_list sessions_history sessions_search
	sessions_send sessions_spawn sessions_yield subagents session_status`)

// pluginOf names the bundled plugin that a tool comes from. A list may name the plugin instead.
func pluginOf(tool string) string {
	switch {
	case strings.Contains(tool, "__"):
		return mcpPlugin
	case strings.HasPrefix(tool, "memory_"):
		return "memory-core"
	case strings.HasPrefix(tool, "wiki_"):
		return "memory-wiki"
	case tool == "browser", tool == "canvas":
		return tool
	}
	return ""
}

func without(list, unwanted []string) []string {
	return slices.DeleteFunc(slices.Clone(list), func(item string) bool { return slices.Contains(unwanted, item) })
}
