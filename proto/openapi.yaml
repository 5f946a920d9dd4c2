# What the OpenAPI document needs beyond the .proto files.
openapiOptions:
  file:
    - file: sideclaw/v1/channel.proto
      option: &shared
        info:
          title: sideclaw
          description: Puts an OpenClaw agent on the Society AI hub and on ARP relays.
          version: v1
        responses:
          default:
            description: An error.
            schema:
              jsonSchema:
                ref: .sideclaw.v1.ErrorResponse
    - {file: sideclaw/v1/delegate.proto, option: *shared}
    - {file: sideclaw/v1/relay_post.proto, option: *shared}
    - {file: sideclaw/v1/search.proto, option: *shared}
    - {file: sideclaw/v1/status.proto, option: *shared}
    - {file: sideclaw/v1/task.proto, option: *shared}
