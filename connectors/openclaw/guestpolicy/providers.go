package guestpolicy

import (
	"cmp"
	"net/url"
	"slices"
	"strings"
)

// apiProviders are the providers of OpenClaw's bundled and official plugins that reach their models over HTTP.
var apiProviders = strings.Fields(`
	amazon-bedrock amazon-bedrock-mantle anthropic anthropic-vertex arcee azure-openai-responses bailian-token-plan
	baseten byteplus byteplus-plan cerebras chutes clawrouter cloudflare-ai-gateway cohere copilot-proxy dashscope
	deepinfra deepseek featherless fireworks fireworks-ai github-copilot gmi gmi-cloud gmicloud google google-vertex
	groq huggingface kilocode kimi kimi-coding litellm lmstudio longcat meituan-longcat meta microsoft-foundry minimax
	minimax-portal mistral modelstudio moonshot moonshot-ai moonshotai novita novita-ai novitaai nvidia ollama
	ollama-cloud openai opencode opencode-go openrouter qianfan qwen qwen-token-plan qwencloud radius sglang stepfun
	stepfun-plan synthetic tencent-tokenhub tencent-tokenplan together venice vercel-ai-gateway vllm volcengine
	volcengine-plan xai xiaomi xiaomi-token-plan z-ai z.ai zai`)

// cliOf maps a provider to the CLI backend that OpenClaw ships for its models.
var cliOf = map[string]string{"anthropic": "claude-cli", "google": "google-gemini-cli"}

// vendorDomains are those of the providers' own endpoints.
var vendorDomains = map[string][]string{"anthropic": {"anthropic.com"}, "openai": {"openai.com", "chatgpt.com"}}

// mayBeProgram reports whether a provider's name may be that of a runtime, as in claude-cli/claude-opus-5.
// A plugin can add one under any name, and the gateway lists those only after a request to its plugin store.
func (g *Guest) mayBeProgram(name string) bool {
	if strings.HasSuffix(name, "-cli") || name == "codex" || name == "openai-codex" {
		return true
	}
	defined, _ := g.definition(Ref{Provider: name})
	return defined.BaseURL == "" && !slices.Contains(apiProviders, name)
}

// hasCustomEndpoint reports whether a model is known to be served from elsewhere than its vendor's endpoint.
func (g *Guest) hasCustomEndpoint(ref Ref) bool {
	p, entry := g.definition(ref)
	endpoint, err := url.Parse(strings.ToLower(cmp.Or(entry.BaseURL, p.BaseURL)))
	domains := vendorDomains[ref.Provider]
	if err != nil || endpoint.Host == "" || domains == nil {
		return false
	}
	return !slices.ContainsFunc(domains, func(domain string) bool { return strings.Contains(endpoint.Host, domain) })
}
