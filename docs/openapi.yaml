openapi: 3.1.0
info:
  title: dsec
  version: 0.1.0
  license: { name: Apache-2.0, identifier: Apache-2.0 }
  description: |
    Sandboxes for training and evaluating AI agents. What a command did is a `Result`; what could
    not be done is an `Error`. Unknown fields and query parameters are refused. A field that is
    `null` counts as left out. A JSON body holds at most 8 MiB, and FnCall's 64 MiB. For a client that sends
    no headers, `/t/TOKEN` before any path takes the place of `Authorization: Bearer TOKEN`.

    Every response has the header `X-Request-Id`, which the log of each node and gateway on its way names too.
    It is the request's own, if that has one of up to 64 letters, digits, `.`, `_` and `-`.

    ## Projects

    A call works in its token's project, or in the one that the header `Dsec-Project` names. Names of jobs
    and images, keys, and all that the call makes are of that project. `PROJECT::` before an image's name
    means another's. A path is like `lab/team`, and the root's is `/`. In a URL its slashes are
    percent-encoded, and `-` stands for the call's own.

    Each operation's `x-right` is the right that it needs; the manual's page on projects has the rest. A
    sandbox on which the token has no right at all is answered as one that doesn't exist. A call that is in
    progress ends when its token ends, or loses a right that the call needed.

    ## Streams

    A body of type `application/vnd.dsec.stream` is a run of frames: one byte of kind, a 32-bit
    big-endian length, and at most 1 MiB of payload.

    | Kind | Payload |
    |---|---|
    | 1 | Data: stdout, the bytes of a file or tar, or lines that tell of progress |
    | 2 | stderr, or the output of a build |
    | 3 | The end, as JSON: a command's `Exit`, what the operation says, or `{}` |
    | 4 | The end, as JSON: an `Error` |
    | 5 | A preface, as JSON. Only operations that say so send one, as their first frame |

    A stream that stops before a frame of kind 3 or 4 was cut off. An error that comes before the
    first frame is an ordinary error response. The server may answer before it has read all of a
    request's body, and then discards the rest.

    ## Coming back after a lost connection

    Every command is a process of its sandbox, and outlives the node. A client that gives it an `id`
    can send the same request again with `resume=true`: that starts the command if the first request
    never did, and otherwise joins it. It never runs twice. A creation or fork is repeated safely with its
    `key`, a write to stdin with its `writer`, and a signal with its `id`. All other operations but
    `request`, `replayLog` and an image's import or removal can simply be repeated.

    A process keeps the last 16 MiB of its stdout, and of its stderr; an offset counts the bytes of
    one of those from their start. It can't run more than 4 MiB ahead of its slowest reader. A reader
    that is cut off counts for its `patience`, and in its first 3 seconds an unread process stops at
    15 MiB. With no reader it runs freely, and its oldest output is dropped.

    ## The log and keys

    The node records operations on a sandbox in its log. Tries that are resumed by their `id`, or have the same
    header `Dsec-Call` of up to 64 bytes, make one entry, which shows the last. So give each call its own.
    The header alone doesn't keep a try from running.

    An operation with a `key` runs once, and to its end even if its client hangs up. A repeat gets the
    recorded answer, `result_dropped` if that was too large to keep, or `outcome_unknown` if the node died
    during a `request`, `writeStdin`, `signalProcess` or `giveInput`. The manual's page on the log has the rest.

    ## Leases

    A trainer sends the leases that it has attached with in the header `Dsec-Lease`, with commas between them.
    Once another has attached to the job, it gets `lease_lost` from `readResults`, from every `POST` on the
    job, from a creation in it, and from all but a `GET` on its sandboxes. A call without the header is not checked.

    ## Clusters

    A cluster's gateways keep no state, so any call or repeat may go to any of them. One that can't reach a
    sandbox's node answers 503 `unavailable` with the header `Retry-After`. If the node goes in mid-call, the
    503 lacks that header, or the connection is cut. Back off and repeat, as after a lost connection. The gateway's own `/healthz` stays fine,
    and another gateway would do no better. A dead node's sandboxes give `sandbox_lost`.

    Such an answer to a creation may have the header `Dsec-Unbegun: 1`: this try made nothing, because the home
    node of its `key` is away. If every earlier try with that key was unbegun too, or never sent, the next may
    take a new key.

    `dsec serve` answers `unsupported` under `/v1/nodes`, and to `moveSandbox`, `fillBurstStore` and `getUse`.
security: [{}, { token: [] }]
paths:
  /healthz:
    get:
      security: []
      operationId: health
      parameters:
        - name: Dsec-Sandbox
          in: header
          schema: { type: string }
          description: A sandbox's id. A gateway relays the call to its node, whose `run` an accountable tunnel names.
      responses:
        "200":
          description: The node is serving. `HEAD` and HTTP/1.0 work too.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [status, version, run]
                properties:
                  status: { const: ok }
                  version: { type: string }
                  run: { type: string, description: New at each start of the node. }
        default: { $ref: "#/components/responses/Error" }

  /v1/images:
    get:
      operationId: listImages
      x-right: image.read
      responses:
        "200":
          description: Those of the project, of those under it, and those that are shared with it.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [images]
                properties:
                  images: { type: array, items: { $ref: "#/components/schemas/Image" } }
        default: { $ref: "#/components/responses/Error" }
    post:
      operationId: importImage
      x-right: image.write
      summary: Make an image from a tar, plain or compressed with gzip, zstd, xz or bzip2.
      description: A `docker save` archive, or a tar of an OCI layout, gives the image that it holds.
      parameters:
        - { name: name, in: query, required: true, schema: { type: string }, description: "NAME[:TAG]" }
        - name: at
          in: query
          schema: { type: string, default: / }
          description: Where in a sandbox the tar's root appears.
        - name: owner
          in: query
          schema: { type: string }
          description: UID[:GID], in numbers, to replace the owner of every member.
        - name: disk
          in: query
          schema: { type: boolean, default: false }
          description: The body is no tar, but a full VM's disk, as qcow2 or raw.
      requestBody: { $ref: "#/components/requestBodies/Tar" }
      responses:
        "201": { $ref: "#/components/responses/Image" }
        default: { $ref: "#/components/responses/Error" }

  /v1/images/{reference}:
    parameters: &image-parameters
      - name: reference
        in: path
        required: true
        schema: { type: string }
        description: NAME[:TAG] or a digest, with any `/` percent-encoded.
    get:
      operationId: inspectImage
      x-right: image.read
      responses:
        "200": { $ref: "#/components/responses/Image" }
        default: { $ref: "#/components/responses/Error" }
    delete:
      operationId: removeImage
      x-right: image.remove
      summary: Remove the name. Sandboxes that use the image go on.
      responses:
        "200": { $ref: "#/components/responses/Image" }
        default: { $ref: "#/components/responses/Error" }

  /v1/images/{reference}/cache:
    parameters: *image-parameters
    get:
      operationId: measureImage
      x-right: image.read
      summary: How much of each layer's data each node has. Of a shared image, that is what it has read and kept.
      responses:
        "200":
          description: The nodes that answered.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [nodes]
                properties:
                  nodes: { type: array, items: { $ref: "#/components/schemas/ImageOnNode" } }
        default: { $ref: "#/components/responses/Error" }

  /v1/images/{reference}/names:
    parameters: *image-parameters
    post:
      operationId: nameImage
      x-right: image.write
      summary: Give an image one more name, which moves if it is in use. Not for a VM's disk.
      parameters: [{ name: name, in: query, required: true, schema: { type: string }, description: "NAME[:TAG]" }]
      responses:
        "201": { $ref: "#/components/responses/Image" }
        default: { $ref: "#/components/responses/Error" }

  /v1/pulls:
    post:
      operationId: pullImage
      x-right: image.pull
      summary: Fetch an image from its registry, or join the pull of it that is under way.
      requestBody:
        required: true
        content:
          application/json:
            schema: { $ref: "#/components/schemas/PullRequest" }
      responses:
        "200":
          description: |
            Each data frame is a `PullProgress` on a line of its own, and one comes at least every ten seconds.
            The last frame is a `Pulled`, or an `Error`.
          content:
            application/vnd.dsec.stream: {}
        default: { $ref: "#/components/responses/Error" }

  /v1/builds:
    post:
      operationId: buildImage
      x-right: image.write
      summary: Run a Dockerfile. Hanging up cancels it, and its finished steps stay cached.
      requestBody:
        required: true
        description: >-
          A `BuildRequest` on one line, and then the context as a tar, if there is one. The client applies
          `.dockerignore`.
        content:
          application/octet-stream: {}
      responses:
        "200":
          description: |
            Each data frame is a `BuildStep` on a line of its own, and frames of kind 2 are the output of RUN.
            The last frame has the `Image` as `image`; or after a dry run, the images that it names as `bases`.
          content:
            application/vnd.dsec.stream: {}
        default: { $ref: "#/components/responses/Error" }

  /v1/checks:
    post:
      operationId: checkImage
      x-right: image.read
      summary: Look for what would give a task's answer away, or slow the platform.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/Stack"
              unevaluatedProperties: false
              properties:
                projects:
                  type: [array, "null"]
                  maxItems: 64
                  items: { type: string }
                  description: The paths of the task's code. By default every git checkout, and the WORKDIR.
                ignore: { $ref: "#/components/schemas/Patterns" }
      responses:
        "200":
          description: What was found.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/Check" }
        default: { $ref: "#/components/responses/Error" }

  /v1/exports:
    post:
      operationId: exportImage
      x-right: image.export
      summary: Write the images as one, in an OCI archive that `docker load` takes too.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/Stack"
              unevaluatedProperties: false
              properties:
                name: { type: [string, "null"], description: "Its NAME[:TAG] there. By default the base's." }
      responses:
        "200":
          description: The tar, in frames if `Accept` asks for those.
          content:
            application/x-tar: {}
            application/vnd.dsec.stream: {}
        default: { $ref: "#/components/responses/Error" }

  /v1/pushes:
    post:
      operationId: pushImage
      x-right: image.export
      summary: Push the images to a registry, as one.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/Stack"
              unevaluatedProperties: false
              required: [destination]
              properties:
                destination: { type: string, description: "REGISTRY/NAME[:TAG]" }
                credentials: { $ref: "#/components/schemas/PullRequest/properties/credentials" }
      responses:
        "200":
          description: |
            Each data frame is a `PullProgress` on a line of its own, with bytes before compression and no total
            of those. The last frame has the manifest's `digest`.
          content:
            application/vnd.dsec.stream: {}
        default: { $ref: "#/components/responses/Error" }

  /v1/locate:
    post:
      operationId: locateImages
      x-right: image.pull
      summary: Check names, and say which registry each would be pulled from. No registry is asked.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                images: { type: [array, "null"], maxItems: 1000, items: { type: string } }
      responses:
        "200":
          description: One location for each name, in order.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [default_registry, locations]
                properties:
                  default_registry: { type: [string, "null"], description: For names without one. }
                  locations: { type: array, items: { $ref: "#/components/schemas/Location" } }
        default: { $ref: "#/components/responses/Error" }

  /v1/gc:
    post:
      operationId: collectGarbage
      x-right: node.manage
      summary: Remove the layers that no image or sandbox uses, here and in the shared store, and the caches of builds.
      description: It can take minutes.
      parameters:
        - { name: dry_run, in: query, schema: { type: boolean, default: false }, description: Only count. }
      responses:
        "200":
          description: The files and objects that nothing needed.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [objects, bytes, spared_bytes, holders]
                properties:
                  objects: { type: integer }
                  bytes: { type: integer }
                  spared_bytes: { type: integer, description: "In the store with no name, but still in use." }
                  holders: { type: array, items: { type: string }, description: The nodes that use those. }
        default: { $ref: "#/components/responses/Error" }

  /v1/cache:
    get:
      operationId: inspectCache
      x-right: node.read
      parameters: [{ $ref: "#/components/parameters/AimedNode" }]
      responses:
        "200":
          description: >-
            What the node keeps of the shared store, and has fetched since the host's boot. Bytes are those
            before compression. All are 0 on a node with no store.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [stored_bytes, limit_bytes, on_demand_bytes, read_ahead_bytes, prefetched_bytes,
                           evicted_bytes, unstored_bytes, damaged_chunks, fetches, failures]
                properties:
                  stored_bytes: { type: integer, description: "On the node's disk now, without images' metadata." }
                  limit_bytes: { type: integer, description: Of `stored_bytes`. }
                  on_demand_bytes: { type: integer, description: Fetched while a reader waited. }
                  read_ahead_bytes: { type: integer, description: Fetched ahead of sequential readers. }
                  prefetched_bytes: { type: integer, description: Fetched because a trace named them. }
                  evicted_bytes: { type: integer }
                  unstored_bytes: { type: integer, description: "Fetched, and not kept for lack of room." }
                  damaged_chunks: { type: integer, description: "Found damaged in the cache, and fetched again." }
                  fetches: { type: integer, description: Reads of chunks that the store has served. }
                  failures: { type: integer, description: Times that readers were given an error. }
        default: { $ref: "#/components/responses/Error" }

  /v1/sandboxes:
    get:
      operationId: listSandboxes
      x-right: sandbox.read
      parameters:
        - { name: job, in: query, schema: { type: string } }
        - name: label
          in: query
          schema: { type: array, items: { type: string } }
          description: KEY=VALUE. All must match.
        - name: all
          in: query
          schema: { type: boolean, default: false }
          description: Also list the 1,000 matching sandboxes that ended last.
        - name: subprojects
          in: query
          schema: { type: boolean, default: true }
          description: Also those of the projects under the call's, unless `job` is given.
      responses:
        "200": { $ref: "#/components/responses/Sandboxes" }
        default: { $ref: "#/components/responses/Error" }
    post:
      operationId: createSandbox
      x-right: sandbox.create
      summary: Start a sandbox. If the client hangs up first, the sandbox is stopped.
      requestBody:
        required: true
        content:
          application/json:
            schema: { $ref: "#/components/schemas/SandboxRequest" }
      responses:
        "201": { $ref: "#/components/responses/Sandbox" }
        default: { $ref: "#/components/responses/Error" }

  /v1/sandboxes/{id}:
    parameters: [{ $ref: "#/components/parameters/Id" }]
    get:
      operationId: inspectSandbox
      x-right: sandbox.read
      summary: Describe a live sandbox, or one that ended lately. This does not count as activity.
      responses:
        "200": { $ref: "#/components/responses/Sandbox" }
        default: { $ref: "#/components/responses/Error" }
    delete:
      operationId: stopSandbox
      x-right: sandbox.stop
      summary: End a sandbox and remove its disk. Succeeds if it has already ended.
      responses:
        "200": { $ref: "#/components/responses/Sandbox" }
        default: { $ref: "#/components/responses/Error" }

  /v1/sandboxes/{id}/pause:
    parameters: [{ $ref: "#/components/parameters/Id" }]
    post:
      operationId: pauseSandbox
      x-right: sandbox.pause
      summary: Freeze a sandbox and reclaim its memory. A call that needs it to run resumes it.
      parameters: [{ $ref: "#/components/parameters/Key" }]
      responses:
        "200": { $ref: "#/components/responses/Sandbox" }
        default: { $ref: "#/components/responses/Error" }

  /v1/sandboxes/{id}/resume:
    parameters: [{ $ref: "#/components/parameters/Id" }]
    post:
      operationId: resumeSandbox
      x-right: sandbox.pause
      summary: Let a paused sandbox go on. Succeeds if it is running.
      parameters: [{ $ref: "#/components/parameters/Key" }]
      responses:
        "200": { $ref: "#/components/responses/Sandbox" }
        default: { $ref: "#/components/responses/Error" }

  /v1/sandboxes/{id}/fork:
    parameters: [{ $ref: "#/components/parameters/Id" }]
    post:
      operationId: forkSandbox
      x-right: sandbox.fork
      summary: Start sandboxes with this one's settings, and its disk as it is now. All start, or none is left.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                count: { type: [integer, "null"], minimum: 1, maximum: 1024, default: 1 }
                job: { type: [string, "null"], description: In place of this one's. }
                labels: { $ref: "#/components/schemas/Strings", description: Over this one's. }
                key: { type: [string, "null"], description: The same key gives the same forks of this sandbox. }
                timeout: { type: [number, "null"], default: 300, description: Seconds within which all must run. }
      responses:
        "201": { $ref: "#/components/responses/Sandboxes" }
        default: { $ref: "#/components/responses/Error" }

  /v1/sandboxes/{id}/pack:
    parameters: [{ $ref: "#/components/parameters/Id" }]
    post:
      operationId: packSandbox
      x-right: sandbox.download
      summary: Make an image of the sandbox's disk as it is now, without build residue.
      parameters: [{ $ref: "#/components/parameters/Key" }]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [name]
              properties:
                name: { type: string, description: "NAME[:TAG]" }
                exclude: { $ref: "#/components/schemas/Patterns", description: Changes to leave out. }
                keep: { $ref: "#/components/schemas/Patterns", description: Residue to keep. }
                env: { $ref: "#/components/schemas/Strings", description: "For the image, over its base's." }
                keep_env: { type: [boolean, "null"], description: "Save the sandbox's own `env` too. It takes the right sandbox.exec." }
                entrypoint: { type: [array, "null"], items: { type: string }, description: "In place of its base's, as is `cmd`." }
                cmd: { type: [array, "null"], items: { type: string } }
                memory: { type: [boolean, "null"], description: "Of a full VM, which takes no exclude or keep: false saves only its disk." }
      responses:
        "201":
          description: The image, and the first 1,000 paths that were left out.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [image, left_out, unlisted, warnings]
                properties:
                  image: { $ref: "#/components/schemas/Image" }
                  left_out:
                    type: array
                    items:
                      type: object
                      additionalProperties: false
                      required: [path, reason, size_bytes]
                      properties:
                        path: { type: string, description: "With all below it; or a variable, as $NAME." }
                        reason: { enum: [excluded, history, credentials, cache, temporary, system, variable] }
                        size_bytes: { type: integer }
                  unlisted: { type: integer }
                  warnings: { type: array, items: { type: string } }
        default: { $ref: "#/components/responses/Error" }

  /v1/sandboxes/{id}/verify:
    parameters: [{ $ref: "#/components/parameters/Id" }]
    post:
      operationId: verifySandbox
      x-right: sandbox.verify
      summary: Run a command in a new sandbox, made of this one's images, its kept changes and the tests.
      parameters: [{ $ref: "#/components/parameters/Key" }]
      requestBody:
        required: true
        content:
          application/json:
            schema: { $ref: "#/components/schemas/VerifyRequest" }
      responses:
        "200":
          description: The command has ended, and the grader is stopped.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/Verdict" }
        default: { $ref: "#/components/responses/Error" }

  /v1/sandboxes/{id}/changes:
    parameters: [{ $ref: "#/components/parameters/Id" }]
    get:
      operationId: listChanges
      x-right: sandbox.download
      summary: How a live sandbox's files differ from its images'. This is no activity. A pause goes on, though a VM is woken for the time.
      parameters:
        - { name: limit, in: query, schema: { type: integer, minimum: 1, maximum: 10000, default: 1000 } }
      responses:
        "200":
          description: By path. A directory is listed only if it is new, deleted, or was something else.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [changes, truncated]
                properties:
                  changes: { type: array, items: { $ref: "#/components/schemas/FileChange" } }
                  truncated: { type: boolean, description: "Past the limit, or 200,000 names. A file in a directory that was made anew may then be wrongly `deleted`." }
        default: { $ref: "#/components/responses/Error" }

  /v1/sandboxes/{id}/audit:
    parameters: [{ $ref: "#/components/parameters/Id" }]
    get:
      operationId: auditSandbox
      x-right: log.read
      summary: What the node saw a sandbox try and do. It may have ended.
      responses:
        "200":
          description: rewards.md says what each kind means.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [events]
                properties:
                  events: { type: array, items: { $ref: "#/components/schemas/AuditEvent" } }
        default: { $ref: "#/components/responses/Error" }

  /v1/sandboxes/{id}/log:
    parameters: [{ $ref: "#/components/parameters/Id" }]
    get:
      operationId: readLog
      x-right: log.read
      summary: The operations on a sandbox, in order. It may have ended; once its log has gone, that is `not_found`.
      responses:
        "200": { $ref: "#/components/responses/Log" }
        default: { $ref: "#/components/responses/Error" }

  /v1/sandboxes/{id}/replay:
    parameters: [{ $ref: "#/components/parameters/Id" }]
    post:
      operationId: replayLog
      x-right: sandbox.exec
      summary: Do a log's operations in this sandbox, and compare the results. Each needs its own right too.
      parameters:
        - { name: all, in: query, schema: { type: boolean, default: false }, description: "Go on past a difference, for up to 100." }
      requestBody:
        required: true
        description: A `LogEntry` on each line, of at most 256 MiB. The lines before a bad one have been done.
        content:
          application/jsonl: {}
      responses:
        "200":
          description: What differed.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/Replay" }
        default: { $ref: "#/components/responses/Error" }

  /v1/sandboxes/{id}/network/rules:
    parameters: [{ $ref: "#/components/parameters/Id" }]
    put:
      operationId: setNetworkRules
      x-right: sandbox.network
      summary: Replace a sandbox's rules, and cut the connections that these don't allow. A pause goes on.
      parameters: [{ $ref: "#/components/parameters/Key" }]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [network_rules]
              properties:
                network_rules: { $ref: "#/components/schemas/NetworkRules", type: object }
      responses:
        "200": { $ref: "#/components/responses/Sandbox" }
        default: { $ref: "#/components/responses/Error" }

  /v1/sandboxes/{id}/network/refusals:
    parameters: [{ $ref: "#/components/parameters/Id" }]
    get:
      operationId: listNetworkRefusals
      x-right: log.read
      summary: What a sandbox tried and did not reach since it first had rules. It may have ended.
      responses:
        "200":
          description: Oldest first.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [refusals]
                properties:
                  refusals: { type: array, maxItems: 256, items: { $ref: "#/components/schemas/NetworkRefusal" } }
        default: { $ref: "#/components/responses/Error" }

  /v1/sandboxes/{id}/console:
    parameters: [{ $ref: "#/components/parameters/Id" }]
    get:
      operationId: readConsole
      x-right: log.read
      summary: The last 64 KiB of a VM's serial console. A pause goes on.
      responses:
        "200":
          description: With bad bytes replaced.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [text]
                properties:
                  text: { type: string }
        default: { $ref: "#/components/responses/Error" }

  /v1/sandboxes/{id}/screen:
    parameters: [{ $ref: "#/components/parameters/Id" }]
    get:
      operationId: takeScreenshot
      x-right: sandbox.exec
      summary: A full VM's screen.
      parameters: [{ $ref: "#/components/parameters/Key" }]
      responses:
        "200":
          description: Without the mouse's pointer, unless the guest draws that itself.
          content: { image/png: {} }
        default: { $ref: "#/components/responses/Error" }

  /v1/sandboxes/{id}/input:
    parameters: [{ $ref: "#/components/parameters/Id" }]
    post:
      operationId: giveInput
      x-right: sandbox.exec
      summary: Use a full VM's keyboard or mouse. Inputs are done in turn, and to their end even if the client hangs up.
      parameters: [{ $ref: "#/components/parameters/Key" }]
      requestBody:
        required: true
        content:
          application/json:
            schema: { $ref: "#/components/schemas/Input" }
      responses:
        "204": { description: The guest has had the time to take it. }
        default: { $ref: "#/components/responses/Error" }

  /v1/sandboxes/{id}/exec:
    parameters: [{ $ref: "#/components/parameters/Id" }]
    post:
      operationId: exec
      x-right: sandbox.exec
      parameters: [{ $ref: "#/components/parameters/Resume" }, { $ref: "#/components/parameters/Key" }]
      summary: Run a command, and answer when it ends. If the client hangs up, one with no key is killed.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              allOf: [{ $ref: "#/components/schemas/AwaitedCommand" }]
              unevaluatedProperties: false
              properties:
                stdin: { type: [string, "null"], contentEncoding: base64 }
                max_output:
                  type: [integer, "null"]
                  minimum: 0
                  maximum: 16777216
                  default: 16777216
                  description: Bytes kept of stdout, and of stderr, from their start.
      responses:
        "200":
          description: What the command did.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/Result" }
        default: { $ref: "#/components/responses/Error" }

  /v1/sandboxes/{id}/exec/stream:
    parameters: [{ $ref: "#/components/parameters/Id" }]
    post:
      operationId: execStream
      x-right: sandbox.exec
      summary: The same, with input and output of any size flowing while the command runs.
      parameters:
        - $ref: "#/components/parameters/Key"
        - $ref: "#/components/parameters/Resume"
        - $ref: "#/components/parameters/StdoutOffset"
        - $ref: "#/components/parameters/StderrOffset"
        - name: stdin_offset
          in: query
          schema: { type: integer, minimum: 0, default: 0 }
          description: |
            Where in the whole of stdin this body's part begins. What the command already has is skipped.
            The three offsets need `resume`, and a gap in any stream is the error `output_lost`.
      requestBody:
        required: true
        description: |
          One line of JSON, a newline, and then the bytes of stdin. The JSON is an `AwaitedCommand`,
          and may have `max_output`: the bytes sent of stdout, and of stderr. Without it all is sent.
          With a key it is at most 16 MiB, and the output comes at the command's end.
        content:
          application/octet-stream: {}
      responses:
        "200":
          description: Output, then an `Exit`.
          content:
            application/vnd.dsec.stream: {}
        default: { $ref: "#/components/responses/Error" }

  /v1/sandboxes/{id}/shells:
    parameters: [{ $ref: "#/components/parameters/Id" }]
    post:
      operationId: openShell
      x-right: sandbox.exec
      summary: Start a kept shell. Commands name it in their `shell`, and `killProcess` closes it.
      parameters: [{ $ref: "#/components/parameters/Resume" }, { $ref: "#/components/parameters/Key" }]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              allOf: [{ $ref: "#/components/schemas/Setting" }]
              unevaluatedProperties: false
      responses:
        "201": { $ref: "#/components/responses/Process" }
        default: { $ref: "#/components/responses/Error" }

  /v1/sandboxes/{id}/reads:
    parameters: [{ $ref: "#/components/parameters/Id" }]
    get:
      operationId: checkReads
      x-right: sandbox.exec
      summary: Ask before you blame a server inside for a connection that broke.
      responses:
        "200":
          description: No read of its layers has failed since its first command. Otherwise the error is that read's.
          content:
            application/json:
              schema: { type: object, additionalProperties: false }
        default: { $ref: "#/components/responses/Error" }

  /v1/sandboxes/{id}/processes:
    parameters: [{ $ref: "#/components/parameters/Id" }]
    get:
      operationId: listProcesses
      x-right: sandbox.read
      responses:
        "200":
          description: Oldest first. An awaited command is left out once its result has been sent.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [processes]
                properties:
                  processes: { type: array, items: { $ref: "#/components/schemas/Process" } }
        default: { $ref: "#/components/responses/Error" }
    post:
      operationId: spawn
      x-right: sandbox.exec
      summary: Start a command that needs no caller. Answers once the program runs.
      parameters: [{ $ref: "#/components/parameters/Resume" }, { $ref: "#/components/parameters/Key" }]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              allOf: [{ $ref: "#/components/schemas/Command" }, { $ref: "#/components/schemas/Streams" }]
              unevaluatedProperties: false
      responses:
        "201": { $ref: "#/components/responses/Process" }
        default: { $ref: "#/components/responses/Error" }

  /v1/sandboxes/{id}/processes/{process}:
    parameters: &process-parameters
      - $ref: "#/components/parameters/Id"
      - { name: process, in: path, required: true, schema: { type: string } }
    get:
      operationId: inspectProcess
      x-right: sandbox.exec
      parameters:
        - { name: wait, in: query, schema: { type: boolean, default: false }, description: Answer at its end. }
      responses:
        "200": { $ref: "#/components/responses/Process" }
        default: { $ref: "#/components/responses/Error" }
    delete:
      operationId: killProcess
      x-right: sandbox.exec
      summary: Kill it and all that it started, and answer when they are gone. Succeeds if it has ended.
      parameters: [{ $ref: "#/components/parameters/Key" }]
      responses:
        "200": { $ref: "#/components/responses/Process" }
        default: { $ref: "#/components/responses/Error" }

  /v1/sandboxes/{id}/processes/{process}/output:
    parameters: *process-parameters
    get:
      operationId: readOutput
      x-right: sandbox.exec
      parameters:
        - $ref: "#/components/parameters/StdoutOffset"
        - $ref: "#/components/parameters/StderrOffset"
        - name: follow
          in: query
          schema: { type: boolean, default: true }
          description: Go on to the process's end, or else send only what it has written so far.
        - name: reader
          in: query
          schema: { $ref: "#/components/schemas/Name" }
          description: Takes the place of the earlier reader of this name, whether connected or cut off.
        - name: patience
          in: query
          schema: { type: number, minimum: 0, maximum: 86400, default: 0 }
          description: Seconds that the process waits for this reader after it is cut off.
        - name: on_hangup
          in: query
          schema: { enum: [leave, wait], default: leave }
          description: With `wait`, the client's hanging up counts as being cut off too, not only the node's end.
      responses:
        "200":
          description: |
            A preface, `{"stdout_offset": N, "stderr_offset": N}`, says where the output begins: later than
            asked for if some was dropped, and at the present end if asked for past that. Then the output,
            and an `Exit`, or `{}` if the process has not ended.
          content:
            application/vnd.dsec.stream: {}
        default: { $ref: "#/components/responses/Error" }

  /v1/sandboxes/{id}/processes/{process}/stdin:
    parameters: *process-parameters
    post:
      operationId: writeStdin
      x-right: sandbox.exec
      summary: Answers when the process's pipe or terminal has taken all of the body.
      parameters:
        - $ref: "#/components/parameters/Key"
        - name: writer
          in: query
          schema: { $ref: "#/components/schemas/Name" }
          description: Bytes that one of the last 64 writers has already given are skipped.
        - name: offset
          in: query
          schema: { type: integer, minimum: 0, default: 0 }
          description: Where in this writer's bytes the body begins.
        - name: close
          in: query
          schema: { type: boolean, default: false }
          description: Then end stdin. A terminal is sent its end-of-file character.
      requestBody:
        content:
          application/octet-stream: {}
      responses:
        "204": { description: Taken. }
        default: { $ref: "#/components/responses/Error" }

  /v1/sandboxes/{id}/processes/{process}/signal:
    parameters: *process-parameters
    post:
      operationId: signalProcess
      x-right: sandbox.exec
      summary: Signal its process group. Succeeds if it has ended.
      parameters: [{ $ref: "#/components/parameters/Key" }]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [signal]
              properties:
                signal: { type: integer, minimum: 1, maximum: 64, description: Linux's number. }
                id: { $ref: "#/components/schemas/Name", description: A repeat with this name sends nothing. }
      responses:
        "204": { description: Sent. }
        default: { $ref: "#/components/responses/Error" }

  /v1/sandboxes/{id}/processes/{process}/resize:
    parameters: *process-parameters
    post:
      operationId: resizeTerminal
      x-right: sandbox.exec
      summary: Succeeds if the process has ended.
      parameters: [{ $ref: "#/components/parameters/Key" }]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [rows, columns]
              properties:
                rows: { type: integer, minimum: 1, maximum: 65535 }
                columns: { type: integer, minimum: 1, maximum: 65535 }
      responses:
        "204": { description: Resized. }
        default: { $ref: "#/components/responses/Error" }

  /v1/sandboxes/{id}/main:
    parameters: [{ $ref: "#/components/parameters/Id" }]
    post:
      operationId: startMain
      x-right: sandbox.exec
      summary: Spawn the sandbox's main process. At its end, all else that commands have running is killed.
      description: While one runs this is `process_exists`. A program that can't be started counts as a run.
      parameters: [{ $ref: "#/components/parameters/Key" }]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              allOf: [{ $ref: "#/components/schemas/Streams" }]
              unevaluatedProperties: false
              properties:
                command: { type: [string, "null"] }
                argv: { type: [array, "null"], items: { type: string } }
                revive: { type: [boolean, "null"], description: "Start it again, within the run, if HUP, INT, KILL or TERM from inside ends it." }
                least_life: { type: [number, "null"], minimum: 0, maximum: 60, description: Seconds before which `stops_with_main` does not act. }
      responses:
        "201": { $ref: "#/components/responses/Sandbox" }
        default: { $ref: "#/components/responses/Error" }
    get:
      operationId: awaitMain
      x-right: sandbox.read
      summary: Describe the sandbox, without its usage. This does not count as activity.
      description: Here the freeze of a fork, a pack or a grading does not show as `paused`.
      parameters:
        - name: until
          in: query
          schema: { enum: [started, ended, gone] }
          description: First wait until that run has started or ended. Any wait ends when the sandbox is gone.
        - &run { name: run, in: query, schema: { type: integer, minimum: 1, default: 1 } }
        - { name: timeout, in: query, schema: { type: number }, description: Answer after so many seconds anyway. }
      responses:
        "200": { $ref: "#/components/responses/Sandbox" }
        default: { $ref: "#/components/responses/Error" }

  /v1/sandboxes/{id}/main/output:
    parameters: [{ $ref: "#/components/parameters/Id" }]
    get:
      operationId: readMain
      x-right: sandbox.exec
      summary: As `readOutput`, but a pause goes on, and with `follow` it waits for that run to start.
      parameters:
        - *run
        - $ref: "#/components/parameters/StdoutOffset"
        - $ref: "#/components/parameters/StderrOffset"
        - { name: follow, in: query, schema: { type: boolean, default: true } }
      responses:
        "200":
          description: One more preface, `{}`, comes first. From then on `stops_with_main` waits for this call.
          content:
            application/vnd.dsec.stream: {}
        default: { $ref: "#/components/responses/Error" }

  /v1/sandboxes/{id}/deadline:
    parameters: [{ $ref: "#/components/parameters/Id" }]
    put:
      operationId: setDeadline
      x-right: sandbox.stop
      summary: Replace the sandbox's deadline, counted from now. Without `lifetime` it has none.
      parameters: [{ $ref: "#/components/parameters/Key" }]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                lifetime: { $ref: "#/components/schemas/SandboxRequest/properties/lifetime" }
                at_deadline: { $ref: "#/components/schemas/SandboxRequest/properties/at_deadline" }
      responses:
        "200": { $ref: "#/components/responses/Sandbox" }
        default: { $ref: "#/components/responses/Error" }

  /v1/sandboxes/{id}/notes/{note}:
    parameters:
      - $ref: "#/components/parameters/Id"
      - { name: note, in: path, required: true, schema: { type: string, maxLength: 256 } }
    put:
      operationId: putNote
      x-right: sandbox.exec
      summary: Keep a text with the sandbox, for other clients. Nothing inside can see it.
      requestBody:
        required: true
        content:
          application/json:
            schema: { $ref: "#/components/schemas/Note" }
      responses:
        "204": { description: Kept. }
        default: { $ref: "#/components/responses/Error" }
    get:
      operationId: readNote
      x-right: sandbox.exec
      responses: &note-responses
        "200":
          description: Its text.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/Note" }
        default: { $ref: "#/components/responses/Error" }
    delete:
      operationId: removeNote
      x-right: sandbox.exec
      responses: *note-responses

  /v1/sandboxes/{id}/ports/{port}/request:
    parameters: &port-parameters
      - $ref: "#/components/parameters/Id"
      - { name: port, in: path, required: true, schema: { type: integer, minimum: 1, maximum: 65535 } }
    post:
      operationId: request
      x-right: sandbox.exec
      summary: Make one HTTP/1.1 request to a server on the sandbox's loopback.
      parameters: [{ $ref: "#/components/parameters/Key" }]
      requestBody:
        required: true
        description: One line of JSON, a `PortRequest`, a newline, and then the bytes of the request's body.
        content:
          application/octet-stream: {}
      responses:
        "200":
          description: |
            A preface, `{"status": N, "reason": TEXT, "headers": [[NAME, VALUE], ...]}`, the response's body
            as it comes, without its transfer coding, and `{}`.
          content:
            application/vnd.dsec.stream: {}
        default: { $ref: "#/components/responses/Error" }

  /v1/sandboxes/{id}/ports/{port}/tunnel:
    parameters: *port-parameters
    get:
      operationId: tunnel
      x-right: sandbox.exec
      summary: Turn this connection into one to a TCP port on the sandbox's loopback.
      parameters:
        - { name: Upgrade, in: header, required: true, schema: { const: tcp } }
        - name: offer
          in: query
          schema: { type: boolean, default: false }
          description: |
            After the 101 the node sends one byte, on a Unix socket with the inner TCP socket attached. The
            client answers `n` for the usual tunnel, or `y` to use that socket, which outlives the node. This
            connection then keeps the sandbox from idling; when the client shuts it down, the node says `x` if
            the sandbox has ended.
        - name: accountable
          in: query
          schema: { type: boolean, default: false }
          description: |
            Lets the client tell who broke the tunnel. A reset from inside arrives as an orderly end, and up
            to 1 GiB that the client still sends is discarded, so a reset means the node, the network or the
            sandbox's end. A proxy may hide a reset, so the first 16 bytes after the 101, before any offer, are
            the `run` of `/healthz`, which shows later whether the node has restarted.
      responses:
        "101": { description: From here on bytes pass both ways unchanged. Each direction ends on its own. }
        default: { $ref: "#/components/responses/Error" }

  /v1/sandboxes/{id}/file:
    parameters: &file-parameters
      - $ref: "#/components/parameters/Id"
      - $ref: "#/components/parameters/Path"
      - $ref: "#/components/parameters/User"
    get:
      operationId: readFile
      x-right: sandbox.download
      parameters: [{ $ref: "#/components/parameters/MaxSize" }, { $ref: "#/components/parameters/Key" }]
      responses:
        "200":
          description: A regular file's bytes; in frames if the request accepts a stream.
          content:
            application/octet-stream: {}
            application/vnd.dsec.stream: {}
        default: { $ref: "#/components/responses/Error" }
    put:
      operationId: writeFile
      x-right: sandbox.upload
      summary: Write a regular file. Missing parents are made, and owned by the user.
      parameters:
        - $ref: "#/components/parameters/Key"
        - &mode
          name: mode
          in: query
          schema: { type: string, pattern: "^[0-7]{1,4}$" }
          description: Octal. Without it a new file gets 644, and an existing one keeps its mode.
        - &for-owner
          name: owner
          in: query
          schema: { type: string }
          description: In place of `user`. The call has root's rights, and what it makes is this user's.
      requestBody:
        content:
          application/octet-stream: {}
      responses:
        "204": { description: Written. }
        default: { $ref: "#/components/responses/Error" }
    delete:
      operationId: remove
      x-right: sandbox.upload
      summary: Remove a file, a link or an empty directory.
      parameters:
        - $ref: "#/components/parameters/Key"
        - name: recursive
          in: query
          schema: { type: boolean, default: false }
          description: With all below it. It follows no link and enters no mount. A failure leaves the rest.
      responses: &file-change
        "200":
          description: It is so now. `changed` is false if it was so already.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [changed]
                properties:
                  changed: { type: boolean }
        default: { $ref: "#/components/responses/Error" }

  /v1/sandboxes/{id}/rename:
    parameters: *file-parameters
    post:
      operationId: rename
      x-right: sandbox.upload
      summary: As rename(2), so within one mount, and into a directory that exists.
      parameters:
        - $ref: "#/components/parameters/Key"
        - { name: to, in: query, required: true, schema: { type: string } }
      responses:
        "204": { description: Renamed. }
        default: { $ref: "#/components/responses/Error" }

  /v1/sandboxes/{id}/loan:
    parameters: *file-parameters
    get:
      operationId: lendFile
      x-right: sandbox.download
      summary: On a Unix socket, get a regular file of the sandbox's disk as an open descriptor.
      description: |
        The file is opened as by `readFile`, or made and emptied as by `writeFile`. After the 101 the node sends
        one byte with it attached. The client sends `y` within an hour, when it has copied all, or else shuts
        its direction down. The node answers `y` if the copy stands, and closes; by then a new file that was given up is
        gone. After any failure, use those two operations, which name its cause and fault.
      parameters:
        - { name: Upgrade, in: header, required: true, schema: { const: tcp } }
        - { name: write, in: query, schema: { type: boolean, default: false } }
        - *mode
      responses:
        "101": { description: The file is open. }
        default: { $ref: "#/components/responses/Error" }

  /v1/sandboxes/{id}/tree:
    parameters: *file-parameters
    get:
      operationId: downloadTree
      x-right: sandbox.download
      parameters:
        - $ref: "#/components/parameters/MaxSize"
        - $ref: "#/components/parameters/Key"
        - { name: top, in: query, schema: { type: string }, description: Another name for the first member. }
      responses:
        "200":
          description: |
            A tar; in frames if the request accepts a stream. A directory is the member `./` and all
            below it; anything else is one member, named as the path's last part. The path may be a
            link, but no link below it is followed.
          content:
            application/x-tar: {}
            application/vnd.dsec.stream: {}
        default: { $ref: "#/components/responses/Error" }
    put:
      operationId: uploadTree
      x-right: sandbox.upload
      summary: Unpack a tar into the directory, which is made if missing. The user owns what arrives.
      parameters:
        - $ref: "#/components/parameters/Key"
        - { name: owners, in: query, schema: { type: boolean, default: false }, description: "For root: keep the tar's owners." }
      requestBody: { $ref: "#/components/requestBodies/Tar" }
      responses:
        "204": { description: Unpacked. }
        default: { $ref: "#/components/responses/Error" }

  /v1/sandboxes/{id}/stat:
    parameters: *file-parameters
    get:
      operationId: stat
      x-right: sandbox.download
      parameters: [{ $ref: "#/components/parameters/Key" }]
      responses:
        "200":
          description: What lies at the path. A link is described, not followed.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/FileInfo" }
        default: { $ref: "#/components/responses/Error" }

  /v1/sandboxes/{id}/dir:
    parameters: *file-parameters
    get:
      operationId: listDir
      x-right: sandbox.download
      parameters: [{ $ref: "#/components/parameters/Key" }]
      responses:
        "200":
          description: The directory's entries, sorted by name. More than 100,000 are refused.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [entries]
                properties:
                  entries: { type: array, items: { $ref: "#/components/schemas/FileInfo" } }
        default: { $ref: "#/components/responses/Error" }
    put:
      operationId: makeDir
      x-right: sandbox.upload
      summary: Make a directory and its missing parents.
      parameters: [{ $ref: "#/components/parameters/Key" }, *for-owner]
      responses: *file-change

  /v1/sandboxes/{id}/watches/{watch}:
    parameters:
      - $ref: "#/components/parameters/Id"
      - { name: watch, in: path, required: true, schema: { type: integer, minimum: 0 }, description: The caller's choice. }
    put:
      operationId: watch
      x-right: sandbox.download
      summary: Begin to gather what happens in a directory. It replaces a watch of that number.
      description: |
        A watch lives in the sandbox, and so outlasts its caller and the node. A sandbox has at most 64. A
        recursive one covers 16,384 directories, follows no link and enters no mount.
      parameters:
        - $ref: "#/components/parameters/Path"
        - $ref: "#/components/parameters/User"
        - $ref: "#/components/parameters/Key"
        - { name: recursive, in: query, schema: { type: boolean, default: false } }
      responses:
        "204": { description: It watches. }
        default: { $ref: "#/components/responses/Error" }
    get:
      operationId: takeEvents
      x-right: sandbox.download
      summary: Take the events since the last call. It ends no pause.
      description: |
        A watch keeps 16,384 events, within 2 MiB. Past that they are dropped, and the next call gets
        `limit_exceeded`. One call waits at a time: another makes it return with none.
      parameters:
        - name: timeout
          in: query
          schema: { type: number, minimum: 0, maximum: 60, default: 0 }
          description: Seconds to wait for a first event.
      responses:
        "200":
          description: In order. What is moved in counts as created, and what a new directory holds may be told twice.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [path, events]
                properties:
                  path: { type: string, description: That is watched. }
                  events:
                    type: array
                    items:
                      type: object
                      additionalProperties: false
                      required: [type, name]
                      properties:
                        type: { enum: [create, write, remove, move_away, attributes] }
                        name: { type: string, description: Relative to `path`. }
        default: { $ref: "#/components/responses/Error" }
    delete:
      operationId: unwatch
      x-right: sandbox.download
      parameters: [{ $ref: "#/components/parameters/Key" }]
      responses:
        "204": { description: Ended. }
        default: { $ref: "#/components/responses/Error" }

  /v1/jobs:
    get:
      operationId: listJobs
      x-right: sandbox.read
      responses:
        "200":
          description: Those of the project itself that have had a trainer or a rollout, and are not abandoned.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [jobs]
                properties:
                  jobs: { type: array, items: { $ref: "#/components/schemas/JobInfo" } }
        default: { $ref: "#/components/responses/Error" }

  /v1/jobs/{name}:
    parameters: [{ $ref: "#/components/parameters/Job" }]
    get:
      operationId: inspectJob
      x-right: sandbox.read
      responses:
        "200":
          description: A name that the node doesn't know is an empty job.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/JobInfo" }
        default: { $ref: "#/components/responses/Error" }

  /v1/jobs/{name}/pause:
    parameters: [{ $ref: "#/components/parameters/Job" }]
    post:
      operationId: pauseJob
      x-right: job.control
      summary: Pause every sandbox and worker of the job, those being created too, and list them.
      description: |
        A job that `listJobs` has stays paused until it is resumed or stopped, or a new trainer attaches.
        Meanwhile no rollout starts and no model call is offered. A rollout's grading finishes.
      responses:
        "200": { $ref: "#/components/responses/Sandboxes" }
        default: { $ref: "#/components/responses/Error" }

  /v1/jobs/{name}/resume:
    parameters: [{ $ref: "#/components/parameters/Job" }]
    post:
      operationId: resumeJob
      x-right: job.control
      summary: End the job's pause, whether asked for or from a lapsed lease, and list its sandboxes.
      description: A sandbox that waits for the model is thawed when it has its reply.
      responses:
        "200": { $ref: "#/components/responses/Sandboxes" }
        default: { $ref: "#/components/responses/Error" }

  /v1/jobs/{name}/stop:
    parameters: [{ $ref: "#/components/parameters/Job" }]
    post:
      operationId: stopJob
      x-right: job.control
      summary: Cancel the job's rollouts, stop every sandbox of it, those being created too, and list those.
      description: Its pause ends. Its results, and a trainer that is attached, stay.
      responses:
        "200": { $ref: "#/components/responses/Sandboxes" }
        default: { $ref: "#/components/responses/Error" }

  /v1/jobs/{name}/trainer:
    parameters: [{ $ref: "#/components/parameters/Job" }]
    get:
      operationId: attachTrainer
      x-right: job.control
      summary: Take the job's lease, and answer its model calls on this connection. It needs `log.read` too.
      parameters:
        - { name: Upgrade, in: header, required: true, schema: { const: tcp } }
        - name: lease
          in: query
          required: true
          schema: { $ref: "#/components/schemas/Name" }
          description: The trainer picks it. A new one replaces the job's, which from then on is `lease_lost`.
        - name: seconds
          in: query
          schema: { type: number, minimum: 1, maximum: 86400, default: 30 }
          description: With no heartbeat for this long, the job is paused.
        - name: abandon_after
          in: query
          schema: { type: number, minimum: 1, maximum: 31536000, default: 86400 }
          description: Seconds with nobody at the job, after which its rollouts are cancelled and its sandboxes stopped.
        - name: resume
          in: query
          schema: { type: boolean, default: false }
          description: The trainer is back after a lost connection, and replaces no other.
      responses:
        "101": { description: The manual's page on rollouts has the messages. Send none before this answer. }
        default: { $ref: "#/components/responses/Error" }

  /v1/jobs/{name}/rollouts:
    parameters: [{ $ref: "#/components/parameters/Job" }]
    get:
      operationId: listRollouts
      x-right: sandbox.read
      summary: Those that have no result yet, by name.
      responses:
        "200": { $ref: "#/components/responses/Rollouts" }
        default: { $ref: "#/components/responses/Error" }
    post:
      operationId: submitRollouts
      x-right: job.control
      summary: Store all of them or none, and answer in their order. They run with this token's rights.
      description: It needs `sandbox.exec` too, and the rights to make and grade their sandboxes.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [rollouts]
              properties:
                rollouts: { type: array, maxItems: 1024, items: { $ref: "#/components/schemas/Rollout" } }
      responses:
        "200": { $ref: "#/components/responses/Rollouts" }
        default: { $ref: "#/components/responses/Error" }

  /v1/jobs/{name}/rollouts/{rollout}/trajectory:
    parameters:
      - $ref: "#/components/parameters/Job"
      - { name: rollout, in: path, required: true, schema: { type: string }, description: "Its name, percent-encoded." }
    get:
      operationId: readTrajectory
      x-right: log.read
      summary: Its model calls, and then each sandbox's log. `not_found` before its result and after the acknowledgement.
      responses:
        "200": { $ref: "#/components/responses/Log" }
        default: { $ref: "#/components/responses/Error" }

  /v1/jobs/{name}/cancel:
    parameters: [{ $ref: "#/components/parameters/Job" }]
    post:
      operationId: cancelRollouts
      x-right: job.control
      summary: End these rollouts, or without `names` all. Each gets a result that is `cancelled`.
      requestBody:
        required: true
        content:
          application/json:
            schema: { $ref: "#/components/schemas/RolloutNames" }
      responses:
        "200":
          description: The names of those that had not ended, sorted.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [cancelled]
                properties:
                  cancelled: { type: array, items: { type: string } }
        default: { $ref: "#/components/responses/Error" }

  /v1/jobs/{name}/results:
    parameters: [{ $ref: "#/components/parameters/Job" }]
    get:
      operationId: readResults
      x-right: log.read
      parameters:
        - name: cursor
          in: query
          schema: { type: string }
          description: That of the last answer. Without one, or with one from before a restart of the node, all come again.
        - name: wait
          in: query
          schema: { type: number, minimum: 0, maximum: 3600, default: 0 }
          description: Seconds to wait for a result, while a rollout is unfinished.
        - { name: follow, in: query, schema: { type: boolean, default: false }, description: Wait even if none is. }
      responses:
        "200":
          description: Results that are not acknowledged, oldest first.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [results, cursor, left]
                properties:
                  results: { type: array, maxItems: 1024, items: { $ref: "#/components/schemas/RolloutResult" } }
                  cursor: { type: string }
                  left: { type: integer, description: "Results past the cursor, and unfinished rollouts." }
        default: { $ref: "#/components/responses/Error" }

  /v1/jobs/{name}/acknowledge:
    parameters: [{ $ref: "#/components/parameters/Job" }]
    post:
      operationId: acknowledgeResults
      x-right: job.control
      summary: Remove these results and their trajectories. An unknown name is passed over, and an unfinished one refused.
      requestBody:
        required: true
        content:
          application/json:
            schema: { $ref: "#/components/schemas/RolloutNames", required: [names] }
      responses:
        "204": { description: Removed. }
        default: { $ref: "#/components/responses/Error" }

  /v1/report:
    post:
      security: []
      operationId: report
      x-right: none
      summary: Say how the rollout went. Only its worker may, at `DSEC_ENDPOINT`, and a repeat must say the same.
      requestBody:
        required: true
        content:
          application/json:
            schema: { $ref: "#/components/schemas/Report" }
      responses:
        "204": { description: Stored. It becomes the result when the worker's command ends. }
        default: { $ref: "#/components/responses/Error" }

  /v1/fncall:
    post:
      operationId: runFnCall
      x-right: fncall.run
      summary: Compile a program if need be, and run it in a new container. Hanging up ends it.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              allOf: [{ $ref: "#/components/schemas/FnCall" }, { $ref: "#/components/schemas/FnCallCase" }]
              unevaluatedProperties: false
      responses:
        "200":
          description: What the program did, or how its compiler failed.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/FnCallResult" }
        default: { $ref: "#/components/responses/Error" }
    get:
      operationId: inspectFnCall
      x-right: node.read
      parameters: [{ $ref: "#/components/parameters/AimedNode" }]
      responses:
        "200":
          description: The node's calls, pools and GPUs.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/FnCallInfo" }
        default: { $ref: "#/components/responses/Error" }

  /v1/fncall/batch:
    post:
      operationId: runFnCallBatch
      x-right: fncall.run
      summary: Compile once, and run each case in a new container.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              allOf: [{ $ref: "#/components/schemas/FnCall" }, { $ref: "#/components/schemas/FnCallCase" }]
              unevaluatedProperties: false
              required: [cases]
              properties:
                cases:
                  type: array
                  maxItems: 10000
                  description: What a case leaves out is as beside `cases`.
                  items: { $ref: "#/components/schemas/FnCallCase", unevaluatedProperties: false }
      responses:
        "200":
          description: |
            The data is a line with a `FnCallResult` for each step, as it ends: the compiler's if there is one,
            and unless that failed, each case's with its `index`.
          content:
            application/vnd.dsec.stream: {}
        default: { $ref: "#/components/responses/Error" }

  /run_code:
    post:
      operationId: runCode
      x-right: fncall.run
      summary: SandboxFusion's route, with its fields and statuses. Unknown fields are passed over.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [code, language]
              properties:
                code: { type: string }
                language: { type: string }
                stdin: { type: [string, "null"] }
                compile_timeout: { type: number, default: 10 }
                run_timeout: { type: number, default: 10 }
                memory_limit_MB: { type: integer, default: -1, description: "Unless above 0, the node's default." }
                files: { type: object, additionalProperties: { type: [string, "null"], contentEncoding: base64 } }
                fetch_files: { type: array, items: { type: string } }
      responses:
        "200":
          description: "`SandboxError` is for what no retry can cure, such as a missing image."
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [status, message, compile_result, run_result, executor_pod_name, files]
                properties:
                  status: { enum: [Success, Failed, SandboxError] }
                  message: { type: string }
                  compile_result: { $ref: "#/components/schemas/RunCodeStep" }
                  run_result: { $ref: "#/components/schemas/RunCodeStep" }
                  executor_pod_name: { type: "null" }
                  files: { type: object, additionalProperties: { type: string, contentEncoding: base64 } }
        "422": { $ref: "#/components/responses/Detail", description: The request is wrong. }
        "504": { $ref: "#/components/responses/Detail", description: "The node was too busy, or failed. Try again." }
        default: { $ref: "#/components/responses/Error" }

  /v1/ping:
    get:
      operationId: ping
      x-right: fncall.run
      responses:
        "200":
          description: SandboxFusion's check of health.
          content:
            application/json:
              schema: { const: pong }
        default: { $ref: "#/components/responses/Error" }

  /v1/whoami:
    get:
      operationId: whoAmI
      x-right: none
      summary: Who the caller is, and what it may do.
      responses:
        "200":
          description: The caller.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/Identity" }
        default: { $ref: "#/components/responses/Error" }

  /v1/projects:
    get:
      operationId: listProjects
      x-right: project.read
      summary: A project and those under it.
      parameters:
        - { name: path, in: query, schema: { type: string, default: "-" }, description: "Where to begin." }
      responses:
        "200":
          description: A list.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [projects]
                properties:
                  projects: { type: array, items: { $ref: "#/components/schemas/Project" } }
        default: { $ref: "#/components/responses/Error" }
    post:
      operationId: createProject
      x-right: project.manage
      summary: Make a project, and those above it that are missing. It needs the right in the parent.
      requestBody:
        required: true
        content:
          application/json:
            schema: { $ref: "#/components/schemas/ProjectRequest" }
      responses:
        "201":
          description: The project.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/Project" }
        default: { $ref: "#/components/responses/Error" }

  /v1/projects/{project}:
    parameters:
      - $ref: "#/components/parameters/Project"
    get:
      operationId: inspectProject
      x-right: project.read
      summary: Describe it.
      responses:
        "200":
          description: The project.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/Project" }
        default: { $ref: "#/components/responses/Error" }
    delete:
      operationId: removeProject
      x-right: project.manage
      summary: Remove it, with its principals, policy, shares, tokens and jobs. It needs the right in the parent.
      description: What `force` removes needs `sandbox.stop`, `image.remove` or `job.control` too.
      parameters:
        - { name: force, in: query, schema: { type: boolean, default: false }, description: "Also its sandboxes, images, rollouts, results and subprojects. Otherwise those are `project_not_empty`." }
      responses:
        "200":
          description: How much went with it.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/RemovedProject" }
        default: { $ref: "#/components/responses/Error" }

  /v1/projects/{project}/quota:
    parameters:
      - $ref: "#/components/parameters/Project"
    patch:
      operationId: setProjectQuota
      x-right: project.manage
      summary: Change its quota. It needs the right in the parent. Nothing that runs is stopped.
      requestBody:
        required: true
        content:
          application/json:
            schema: { $ref: "#/components/schemas/QuotaChange" }
      responses:
        "200":
          description: The project.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/Project" }
        default: { $ref: "#/components/responses/Error" }

  /v1/projects/{project}/usage:
    parameters:
      - $ref: "#/components/parameters/Project"
    get:
      operationId: reportUsage
      x-right: project.read
      summary: What is in use in it and under it.
      responses:
        "200":
          description: What counts against quotas now.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/ProjectUsage" }
        default: { $ref: "#/components/responses/Error" }

  /v1/projects/{project}/history:
    parameters:
      - $ref: "#/components/parameters/Project"
    get:
      operationId: readHistory
      x-right: project.read
      summary: The management calls in it and under it, the latest first.
      parameters:
        - { name: before, in: query, schema: { type: integer, minimum: 1 }, description: "A call's `number`." }
        - { name: limit, in: query, schema: { type: integer, minimum: 1, maximum: 1000, default: 100 }, description: "At most so many." }
      responses:
        "200":
          description: A list.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [calls]
                properties:
                  calls: { type: array, items: { $ref: "#/components/schemas/ManagementCall" } }
        default: { $ref: "#/components/responses/Error" }

  /v1/projects/{project}/principals:
    parameters:
      - $ref: "#/components/parameters/Project"
    get:
      operationId: listPrincipals
      x-right: project.read
      summary: Those in it and under it.
      responses:
        "200":
          description: A list.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [principals]
                properties:
                  principals: { type: array, items: { $ref: "#/components/schemas/Principal" } }
        default: { $ref: "#/components/responses/Error" }
    post:
      operationId: createPrincipal
      x-right: project.manage
      summary: Add one, with no rights.
      requestBody:
        required: true
        content:
          application/json:
            schema: { $ref: "#/components/schemas/PrincipalRequest" }
      responses:
        "201":
          description: The principal.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/Principal" }
        default: { $ref: "#/components/responses/Error" }

  /v1/projects/{project}/principals/{principal}:
    parameters:
      - $ref: "#/components/parameters/Project"
      - $ref: "#/components/parameters/Principal"
    delete:
      operationId: removePrincipal
      x-right: project.manage
      summary: Remove it, end its tokens, and take back all that it gave.
      responses:
        "200":
          description: The principal.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/Principal" }
        default: { $ref: "#/components/responses/Error" }

  /v1/projects/{project}/principals/{principal}/quota:
    parameters:
      - $ref: "#/components/parameters/Project"
      - $ref: "#/components/parameters/Principal"
    patch:
      operationId: setPrincipalQuota
      x-right: project.manage
      summary: Change its quota. No token that this binds may.
      requestBody:
        required: true
        content:
          application/json:
            schema: { $ref: "#/components/schemas/QuotaChange" }
      responses:
        "200":
          description: The principal.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/Principal" }
        default: { $ref: "#/components/responses/Error" }

  /v1/projects/{project}/grants:
    parameters:
      - $ref: "#/components/parameters/Project"
    get:
      operationId: listGrants
      x-right: project.read
      summary: The policies of it and those under it.
      responses:
        "200":
          description: A list.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [grants]
                properties:
                  grants: { type: array, items: { $ref: "#/components/schemas/Grant" } }
        default: { $ref: "#/components/responses/Error" }
    post:
      operationId: grant
      x-right: project.manage
      summary: Give a principal rights there, all of which the caller must hold.
      requestBody:
        required: true
        content:
          application/json:
            schema: { $ref: "#/components/schemas/GrantRequest" }
      responses:
        "200":
          description: The grant.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/Grant" }
        default: { $ref: "#/components/responses/Error" }

  /v1/projects/{project}/grants/withdraw:
    parameters:
      - $ref: "#/components/parameters/Project"
    post:
      operationId: withdrawGrant
      x-right: project.manage
      summary: Take rights, by default all, out of a principal's grants there. With no job, out of those for a job too.
      requestBody:
        required: true
        content:
          application/json:
            schema: { $ref: "#/components/schemas/GrantRequest" }
      responses:
        "204": { description: Done. }
        default: { $ref: "#/components/responses/Error" }

  /v1/projects/{project}/shares:
    parameters:
      - $ref: "#/components/parameters/Project"
    get:
      operationId: listShares
      x-right: project.read
      summary: What it and those under it share. `image.share` will do too.
      responses:
        "200":
          description: A list.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [shares]
                properties:
                  shares: { type: array, items: { $ref: "#/components/schemas/Share" } }
        default: { $ref: "#/components/responses/Error" }

  /v1/shares:
    post:
      operationId: shareImage
      x-right: image.share
      summary: Let a project, and those under it, read whatever has a name.
      requestBody:
        required: true
        content:
          application/json:
            schema: { $ref: "#/components/schemas/ShareRequest" }
      responses:
        "200":
          description: The share.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/Share" }
        default: { $ref: "#/components/responses/Error" }

  /v1/shares/withdraw:
    post:
      operationId: unshareImage
      x-right: image.share
      summary: Undo that. Sandboxes that use the image go on.
      requestBody:
        required: true
        content:
          application/json:
            schema: { $ref: "#/components/schemas/ShareRequest" }
      responses:
        "204": { description: Done. }
        default: { $ref: "#/components/responses/Error" }

  /v1/projects/{project}/tokens:
    parameters:
      - $ref: "#/components/parameters/Project"
    get:
      operationId: listTokens
      x-right: project.read
      summary: Those for it and under it, with those that ended in the last week.
      responses:
        "200":
          description: A list.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [tokens]
                properties:
                  tokens: { type: array, items: { $ref: "#/components/schemas/Token" } }
        default: { $ref: "#/components/responses/Error" }
    post:
      operationId: createToken
      x-right: project.manage
      summary: Make one. For the caller's own principal it needs `token.create` instead.
      requestBody:
        required: true
        content:
          application/json:
            schema: { $ref: "#/components/schemas/TokenRequest" }
      responses:
        "201":
          description: The token.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/Token" }
        default: { $ref: "#/components/responses/Error" }

  /v1/tokens/{token}:
    parameters:
      - $ref: "#/components/parameters/TokenId"
    delete:
      operationId: revokeToken
      x-right: project.manage
      summary: End it and its calls, and take back all that was given with it. It and its makers need no right.
      responses:
        "200":
          description: How much was taken back.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/Revoked" }
        default: { $ref: "#/components/responses/Error" }

  /v1/tokens/{token}/renew:
    parameters:
      - $ref: "#/components/parameters/TokenId"
    post:
      operationId: renewToken
      x-right: none
      summary: Give it a new end, by default as far off as its last was. `rotate` alone leaves that. Only its makers may.
      requestBody:
        required: true
        content:
          application/json:
            schema: { $ref: "#/components/schemas/Renewal" }
      responses:
        "200":
          description: The token.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/Token" }
        default: { $ref: "#/components/responses/Error" }

  /v1/nodes:
    get:
      operationId: listNodes
      x-right: node.read
      summary: List a cluster's nodes.
      responses:
        "200":
          description: The cluster, as this gateway sees it.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/ClusterInfo" }
        default: { $ref: "#/components/responses/Error" }

  /v1/nodes/{node}:
    parameters: [{ $ref: "#/components/parameters/Node" }]
    delete:
      operationId: forgetNode
      x-right: node.manage
      summary: Remove a node that has gone for good.
      responses:
        "204": { description: Done. }
        default: { $ref: "#/components/responses/Error" }

  /v1/nodes/{node}/drain:
    parameters: [{ $ref: "#/components/parameters/Node" }]
    post:
      operationId: drainNode
      x-right: node.manage
      summary: Place no more sandboxes on a node. It is safe to repeat.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                move: { type: [boolean, "null"], default: false, description: "Also move all that can move, which may take minutes." }
      responses:
        "200":
          description: What became of its sandboxes.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/Drained" }
        default: { $ref: "#/components/responses/Error" }

  /v1/nodes/{node}/undrain:
    parameters: [{ $ref: "#/components/parameters/Node" }]
    post:
      operationId: undrainNode
      x-right: node.manage
      summary: Let a node take sandboxes again.
      responses:
        "204": { description: Done. }
        default: { $ref: "#/components/responses/Error" }

  /v1/sandboxes/{id}/move:
    parameters: [{ $ref: "#/components/parameters/Id" }]
    post:
      operationId: moveSandbox
      x-right: node.manage
      summary: Move a VM, or a `movable` container, to another node.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                node: { type: [string, "null"], description: "By default the cluster picks one, and a repeat moves it again." }
      responses:
        "200": { $ref: "#/components/responses/Sandbox" }
        default: { $ref: "#/components/responses/Error" }

  /v1/burst/fill:
    post:
      operationId: fillBurstStore
      x-right: node.manage
      summary: Copy the most used images into the burst pool's store, and remove the others there. It may take long.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [size_mb]
              properties:
                size_mb: { type: integer, description: The most that the store may hold. }
      responses:
        "200":
          description: What the store now holds.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/BurstStore" }
        default: { $ref: "#/components/responses/Error" }

  /v1/use:
    get:
      operationId: getUse
      x-right: node.read
      summary: For an autoscaler.
      responses:
        "200":
          description: The use of each pool, and how many nodes the burst pool should have.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/Use" }
        default: { $ref: "#/components/responses/Error" }

  /v1/search:
    get:
      operationId: searchSandboxes
      x-right: sandbox.read
      summary: A page of the sandboxes in and under the project. Among the ended it reads every record.
      parameters:
        - name: text
          in: query
          schema: { type: string, maxLength: 256 }
          description: >-
            Up to 16 words that must all occur, in any case of ASCII's letters, in the id, project, job, image, workspace,
            labels as KEY=VALUE, or the reason or message of the end.
        - name: state
          in: query
          schema: { enum: [live, ended, all, creating, running, paused, stopping, stopped, failed], default: live }
        - { name: job, in: query, schema: { type: string }, description: "Of the project itself, and none under it." }
        - { name: reason, in: query, schema: { enum: [requested, idle, expired, cancelled, crashed, lost] } }
        - { name: node, in: query, schema: { type: string } }
        - name: order
          in: query
          schema: { enum: [newest, memory, cpu], default: newest }
          description: The last two measure every live match, and put the ended after them.
        - { name: limit, in: query, schema: { type: integer, minimum: 1, maximum: 200, default: 50 } }
        - { name: offset, in: query, schema: { type: integer, minimum: 0, maximum: 1000, default: 0 } }
      responses:
        "200":
          description: The page.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [matches, unanswered_nodes, sandboxes]
                properties:
                  matches: { type: integer }
                  unanswered_nodes: { type: integer, description: Their sandboxes are left out. }
                  sandboxes: { type: array, items: { $ref: "#/components/schemas/SandboxSummary" } }
        default: { $ref: "#/components/responses/Error" }

  /v1/status:
    get:
      operationId: getStatus
      x-right: node.read
      summary: How each node is doing.
      responses:
        "200":
          description: One node, or at a gateway all.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [at, nodes]
                properties:
                  at: { type: number }
                  nodes: { type: array, items: { $ref: "#/components/schemas/NodeStatus" } }
        default: { $ref: "#/components/responses/Error" }

  /metrics:
    get:
      operationId: getMetrics
      x-right: node.read
      summary: For Prometheus. monitoring.md has the names.
      parameters:
        - { name: node, in: query, schema: { type: string }, description: "At a gateway, that node's and not its own." }
      responses:
        "200": { description: The metrics., content: { text/plain: {} } }
        default: { $ref: "#/components/responses/Error" }

  /metrics/targets:
    get:
      operationId: listMetricsTargets
      x-right: node.read
      summary: For Prometheus's `http_sd_configs`. Each node is scraped through the address that was asked.
      responses:
        "200":
          description: A group for each node.
          content:
            application/json:
              schema:
                type: array
                items:
                  type: object
                  additionalProperties: false
                  required: [targets, labels]
                  properties:
                    targets: { type: array, items: { type: string } }
                    labels: { type: object, additionalProperties: { type: string } }
        default: { $ref: "#/components/responses/Error" }

components:
  securitySchemes:
    token: { type: http, scheme: bearer, description: A project's or the administrator's. Only a Unix socket needs none. }

  parameters:
    Resume:
      name: resume
      in: query
      schema: { type: boolean, default: false }
      description: This repeats a request with the same `id`. Without it, an `id` in use is `process_exists`.
    Key:
      name: key
      in: query
      schema: { $ref: "#/components/schemas/Key" }
      description: Run once for this key of the sandbox. Other arguments or input with it are `invalid_argument`.
    StdoutOffset: { name: stdout_offset, in: query, schema: { type: integer, minimum: 0, default: 0 } }
    StderrOffset: { name: stderr_offset, in: query, schema: { type: integer, minimum: 0, default: 0 } }
    Project: { name: project, in: path, required: true, schema: { type: string }, description: A project's path. }
    Principal:
      name: principal
      in: path
      required: true
      schema: { type: string }
      description: NAME in that project, or NAME@PATH.
    TokenId: { name: token, in: path, required: true, schema: { type: string }, description: "Its id, and not its secret." }
    Job: { name: name, in: path, required: true, schema: { type: string }, description: With any `/` percent-encoded. }
    Node:
      name: node
      in: path
      required: true
      schema: { type: string }
      description: A node's id. `-` is the node that is asked directly, on its own socket.
    AimedNode:
      name: Dsec-Node
      in: header
      schema: { type: string }
      description: Through a gateway, the id of the node that is meant. It needs node.read, or for a change node.manage.
    Id: { name: id, in: path, required: true, schema: { type: string } }
    Path:
      name: path
      in: query
      required: true
      schema: { type: string }
      description: Percent-encoded bytes, with `+` as `%2B`. A relative path starts at the sandbox's `workdir`.
    MaxSize:
      name: max_size
      in: query
      schema: { type: integer, minimum: 0 }
      description: Past this many bytes the call fails with `limit_exceeded`.
    User:
      name: user
      in: query
      schema: { type: string }
      description: USER[:GROUP], by name or number. The default is the sandbox's `init_user`.

  requestBodies:
    Tar:
      required: true
      content:
        application/x-tar: {}

  responses:
    Error:
      description: What could not be done.
      headers:
        Retry-After: { schema: { type: integer }, description: With 503 from a gateway that can't reach the node. }
        Dsec-Unbegun: { schema: { const: "1" }, description: "With that, if this try of a creation made nothing." }
      content:
        application/json:
          schema: { $ref: "#/components/schemas/Error" }
    Detail:
      description: An error, as SandboxFusion gives it.
      content:
        application/json:
          schema: { type: object, required: [detail], properties: { detail: { type: string } } }
    Image:
      description: An image.
      content:
        application/json:
          schema: { $ref: "#/components/schemas/Image" }
    Sandbox:
      description: A sandbox.
      content:
        application/json:
          schema: { $ref: "#/components/schemas/Sandbox" }
    Process:
      description: A process.
      content:
        application/json:
          schema: { $ref: "#/components/schemas/Process" }
    Sandboxes:
      description: Sandboxes, oldest first.
      content:
        application/json:
          schema:
            type: object
            additionalProperties: false
            required: [sandboxes]
            properties:
              sandboxes: { type: array, items: { $ref: "#/components/schemas/Sandbox" } }
    Rollouts:
      description: Rollouts.
      content:
        application/json:
          schema:
            type: object
            additionalProperties: false
            required: [rollouts]
            properties:
              rollouts: { type: array, items: { $ref: "#/components/schemas/RolloutInfo" } }
    Log:
      description: A `LogEntry` on each line; in frames if the request accepts a stream.
      content:
        application/jsonl: {}
        application/vnd.dsec.stream: {}

  schemas:
    Error:
      type: object
      additionalProperties: false
      required: [code, message, fault, retryable]
      properties:
        code: { type: string, description: Stable. The manual's page on errors lists them. }
        message: { type: string }
        fault: { enum: [platform, request, sandbox] }
        retryable: { type: boolean }
        errno: { type: integer, description: "Linux's number, when a system call failed." }
        screenshot: { type: string, contentEncoding: base64, description: "A PNG, with `boot_failed`." }

    Strings:
      type: [object, "null"]
      additionalProperties: { type: string }

    Input:
      type: object
      additionalProperties: false
      required: [action]
      description: |
        What each action needs, and in brackets what else it takes:
        `type` text; `press` keys (count); `key_down` and `key_up` keys; `move` x, y;
        `click` (x, y, button, count, keys); `mouse_down` and `mouse_up` (x, y, button);
        `drag` x, y, to_x, to_y (button, keys); `scroll` (x, y, down, right, keys).
      properties:
        action: { enum: [type, press, key_down, key_up, move, click, mouse_down, mouse_up, drag, scroll] }
        id: { type: [string, "null"], maxLength: 64, description: One of the last 256 is not done again. }
        text: { type: [string, "null"], maxLength: 10000 }
        keys: { type: [string, "null"], description: "A chord, such as ctrl+c. With the mouse it is held meanwhile." }
        x: { type: [integer, "null"], minimum: 0, maximum: 32767 }
        "y": { type: [integer, "null"], minimum: 0, maximum: 32767 }
        to_x: { type: [integer, "null"], minimum: 0, maximum: 32767 }
        to_y: { type: [integer, "null"], minimum: 0, maximum: 32767 }
        button: { enum: [left, middle, right, null], default: left }
        count: { type: [integer, "null"], minimum: 1, maximum: 1000, default: 1 }
        down: { type: [integer, "null"], minimum: -1000, maximum: 1000, description: Clicks of the wheel. }
        right: { type: [integer, "null"], minimum: -1000, maximum: 1000 }

    FullVmRequest:
      description: Only with the backend `fullvm`. What is left out is as the image was packed, or else the default.
      properties:
        disk_image: { type: string, description: In place of `container_image`. }
        agent: { type: [boolean, "null"], default: true }
        firmware: { enum: [bios, uefi, null], default: bios }
        disk_bus: { enum: [virtio, sata, null], default: virtio }
        network_card: { enum: [virtio, e1000, null], default: virtio }
        display: { enum: [virtio, virtio_2d, virtio_3d, vga, null], default: virtio }
        screen_width: { type: [integer, "null"], minimum: 320, maximum: 4096, default: 1280 }
        screen_height: { type: [integer, "null"], minimum: 320, maximum: 4096, default: 800 }
        cold_boot: { type: [boolean, "null"], default: false, description: Boot a snapshot's disk. }
        wait_for_boot: { type: [boolean, "null"], default: true }
        boot_timeout:
          type: [number, "null"]
          exclusiveMinimum: 0
          maximum: 31536000
          default: 300
          description: Seconds that the host has given the guest. Twice this is added to the default `timeout`.

    Machine:
      type: [object, "null"]
      description: What a full VM has been given. Null for other sandboxes, and until it has started.
      additionalProperties: false
      required: [firmware, disk_bus, network_card, display, screen_width, screen_height, agent, memory_mb, cores,
                 processor, started_by]
      properties:
        firmware: { type: string }
        disk_bus: { type: string }
        network_card: { type: string }
        display: { enum: [virtio_2d, virtio_3d, vga] }
        screen_width: { type: integer }
        screen_height: { type: integer }
        agent: { type: boolean }
        memory_mb: { type: integer }
        cores: { type: integer }
        processor: { type: string, description: A snapshot starts only on a node that has the same. }
        started_by: { enum: [boot, snapshot, ahead, fork] }

    SandboxRequest:
      type: object
      allOf: [{ $ref: "#/components/schemas/FullVmRequest" }]
      unevaluatedProperties: false
      anyOf: [{ required: [container_image] }, { required: [disk_image] }]
      properties:
        backend: { enum: [container, microvm, fullvm, null], default: container }
        container_image: { type: string, description: Pulled if the node lacks it. }
        workspace: { type: [string, "null"] }
        toolkits: { type: [array, "null"], maxItems: 32, items: { type: string } }
        memory_limit_mb: { type: [integer, "null"], minimum: 16, maximum: 16777216, default: 4096, description: At least 128 for a VM. }
        cpu_cores_limit:
          type: [number, "null"]
          minimum: 0.01
          maximum: 4096
          description: CPU time, in cores. By default there is no cap, and busy sandboxes share equally.
        disk_limit_mb:
          type: [integer, "null"]
          minimum: 16
          maximum: 4194304
          description: What it may write. By default it shares the node's disk, with no limit.
        pids_limit: { type: [integer, "null"], minimum: 1, maximum: 4194304, default: 4096 }
        qos:
          enum: [best_effort, latency_sensitive, null]
          description: Its claim on a busy CPU. Null lies between the two.
        init_user:
          type: [string, "null"]
          description: USER[:GROUP], by name or number. By default the base image's USER, or else root.
        env: { $ref: "#/components/schemas/Strings", description: Laid over the base image's ENV. }
        workdir:
          type: [string, "null"]
          description: Absolute, and made if missing. By default the base image's WORKDIR, or else `/`.
        ttl_running_stop:
          type: [number, "null"]
          exclusiveMinimum: 0
          maximum: 31536000
          default: 86400
          description: Seconds with no call in progress, and no spawned process at work, before it is stopped.
        job: { type: [string, "null"], minLength: 1, maxLength: 256 }
        labels: { $ref: "#/components/schemas/Strings" }
        network_rules: { $ref: "#/components/schemas/NetworkRules" }
        protected_paths:
          type: [array, "null"]
          maxItems: 64
          items: { type: string }
          description: Absolute paths of the images that even root inside can't change, move or cover.
        hide_protected_paths: { type: [boolean, "null"], default: false }
        gpu: { $ref: "#/components/schemas/Gpu" }
        movable:
          type: [boolean, "null"]
          description: For a container. A cluster may move it with its disk alone. A VM can always move.
        node_labels:
          $ref: "#/components/schemas/Strings"
          description: Labels that its node must have. Every node has the label `node`, with its id.
        nested_namespaces:
          type: [boolean, "null"]
          default: false
          description: Let a container's commands make user namespaces. Not with `protected_paths`.
        stops_with_main:
          type: [boolean, "null"]
          default: false
          description: Stop it once its main process has ended and no call is in progress.
        output_grace:
          type: [number, "null"]
          minimum: 0
          maximum: 60
          default: 0
          description: Seconds that a command which has exited waits for what it started to close its output.
        notes: { $ref: "#/components/schemas/Strings" }
        lifetime:
          type: [number, "null"]
          minimum: 0
          maximum: 31536000
          description: Seconds until its deadline, busy or not. They stand still while it is paused.
        at_deadline: { enum: [stop, pause, null], default: stop }
        key:
          type: [string, "null"]
          minLength: 1
          maxLength: 256
          description: |
            A repeat with this key gives the same sandbox, or the error of its end, for as long as the node
            remembers that sandbox. Other arguments with the same key are `invalid_argument`.
        timeout:
          type: [number, "null"]
          exclusiveMinimum: 0
          maximum: 31536000
          default: 300
          description: Seconds that the creation may take, waiting included.

    Sandbox:
      type: object
      additionalProperties: false
      required: [id, state, backend, container_image, workspace, toolkits, image_digests, memory_limit_mb,
                 cpu_cores_limit, pids_limit, init_user, workdir, ttl_running_stop, job, labels, created_at,
                 ended_at, end_reason, end_message, usage, entrypoint, cmd, qos, seconds_since_pause,
                 disk_limit_mb, final_usage, network_rules, forked_from, protected_paths, hide_protected_paths,
                 gpu, gpu_device, machine, project, principal]
      properties:
        id: { type: string }
        state: { enum: [creating, running, paused, stopping, stopped, failed] }
        backend: { type: string }
        container_image: { type: string, description: Or a full VM's disk. }
        workspace: { type: [string, "null"] }
        toolkits: { type: array, items: { type: string } }
        image_digests: { type: array, items: { type: string }, description: Lowest first. }
        memory_limit_mb: { type: integer }
        cpu_cores_limit: { type: [number, "null"] }
        pids_limit: { type: integer }
        init_user: { type: string, description: "This and `workdir` are the image's, unless they were asked for." }
        workdir: { type: string }
        ttl_running_stop: { type: number }
        job: { type: [string, "null"] }
        labels: { type: object, additionalProperties: { type: string } }
        created_at: { type: number, description: Unix seconds. }
        ended_at: { type: [number, "null"] }
        end_reason: { enum: [requested, idle, cancelled, lost, crashed, expired, null] }
        end_message: { type: [string, "null"] }
        usage:
          type: [object, "null"]
          description: What its commands use, page cache included. Null unless it is running or paused.
          additionalProperties: false
          required: [memory_bytes, peak_memory_bytes, processes, cpu_seconds, swap_bytes, reclaimed_bytes, disk_bytes]
          properties:
            memory_bytes: { type: integer }
            peak_memory_bytes: { type: integer }
            processes: { type: integer }
            cpu_seconds: { type: [number, "null"], description: Null on cgroup v1 without cpuacct. }
            swap_bytes: { type: integer }
            reclaimed_bytes:
              type: [integer, "null"]
              description: By how much its pause has lowered `memory_bytes`. Null unless it is paused and this node has finished that.
            disk_bytes:
              type: [integer, "null"]
              description: >-
                What it has written. Without a disk limit only `inspectSandbox` measures that, and other replies
                repeat its last figure. Null before then, and past a million files or 128 levels.
        entrypoint:
          type: array
          items: { type: string }
          description: The base image's, as is `cmd`. The node runs neither.
        cmd: { type: array, items: { type: string } }
        qos: { enum: [best_effort, latency_sensitive, null] }
        seconds_since_pause:
          type: [number, "null"]
          description: >-
            0 while it is paused. Null if it has ended, or has not been paused since the node's start. Ask
            before you blame it for a timeout of your own.
        disk_limit_mb: { type: [integer, "null"] }
        final_usage:
          type: [object, "null"]
          description: What its commands used in its whole life. Null until its end, and if no node saw that.
          additionalProperties: false
          required: [peak_memory_bytes, cpu_seconds]
          properties:
            peak_memory_bytes: { type: integer }
            cpu_seconds: { type: [number, "null"] }
        network_rules: { $ref: "#/components/schemas/NetworkRules", type: object }
        forked_from: { type: [string, "null"], description: The id of the sandbox whose disk it began with. }
        protected_paths: { type: array, items: { type: string } }
        hide_protected_paths: { type: boolean }
        gpu: { $ref: "#/components/schemas/Gpu" }
        gpu_device: { type: [string, "null"], description: The name of the one that it was given. }
        machine: { $ref: "#/components/schemas/Machine" }
        project: { type: string }
        principal: { type: string, description: "Who made it, as NAME@PATH; or `admin`." }
        node: { type: [string, "null"], description: The id of its node. An older server lacks this and the rest. }
        movable: { type: boolean }
        node_labels: { type: object, additionalProperties: { type: string } }
        nested_namespaces: { type: boolean }
        stops_with_main: { type: boolean }
        output_grace: { type: number }
        calls: { type: integer, description: "In progress, of those that count as activity." }
        notes: { type: object, additionalProperties: { type: string } }
        deadline: { type: [number, "null"], description: Unix seconds. A pause puts it off. }
        at_deadline: { enum: [stop, pause] }
        main: { $ref: "#/components/schemas/MainRun" }
        start: { $ref: "#/components/schemas/Start" }

    Stages:
      type: object
      propertyNames: { enum: [checks, images, gpu, template, queue, isolation, network, boot, record] }
      additionalProperties: { type: number }
      description: Seconds in each stage of a start, in order. monitoring.md explains them.

    Start:
      type: [object, "null"]
      description: Where the time went as it started on its node. Null if an older release started it.
      additionalProperties: false
      required: [request_id, seconds, stages, stage, hindrance]
      properties:
        request_id: { type: [string, "null"], description: "Null if the node asked, as for a rollout." }
        seconds: { type: number }
        stages: { $ref: "#/components/schemas/Stages" }
        stage: { type: [string, "null"], description: "The one that it is still in, or was given up in." }
        hindrance: { type: [string, "null"], description: "What kept it in the queue, other than those before it." }

    SandboxSummary:
      type: object
      additionalProperties: false
      required: [id, state, backend, container_image, workspace, project, job, labels, node, created_at, ended_at,
                 end_reason, end_message, memory_bytes, cpu_cores]
      description: All but the last two are as in a `Sandbox`.
      properties:
        id: { type: string }
        state: { type: string }
        backend: { type: string }
        container_image: { type: string }
        workspace: { type: [string, "null"] }
        project: { type: string }
        job: { type: [string, "null"] }
        labels: { type: object, additionalProperties: { type: string } }
        node: { type: string }
        created_at: { type: number }
        ended_at: { type: [number, "null"] }
        end_reason: { type: [string, "null"] }
        end_message: { type: [string, "null"] }
        memory_bytes: { type: [integer, "null"] }
        cpu_cores: { type: [number, "null"], description: In use since a search measured it within the last minute. }

    FileChange:
      type: object
      additionalProperties: false
      required: [path, change, type, size]
      properties:
        path: { type: string }
        change: { enum: [added, changed, deleted], description: "`changed` is written to, or with a new mode, owner or time." }
        type: { type: [string, "null"], description: As in a `FileInfo`. }
        size: { type: integer }

    ImageOnNode:
      type: object
      additionalProperties: false
      required: [node, layers]
      properties:
        node: { type: string }
        layers:
          type: array
          items:
            type: object
            additionalProperties: false
            required: [digest, data_bytes, cached_bytes]
            properties:
              digest: { type: string }
              data_bytes: { type: integer }
              cached_bytes: { type: integer }

    Counts: { type: object, additionalProperties: { type: integer } }

    NodeStatus:
      type: object
      additionalProperties: false
      required: [id, state, figures]
      properties:
        id: { type: string }
        state: { enum: [ready, draining, unreachable, lost] }
        figures:
          type: [object, "null"]
          description: Null unless it answered within 3 s. From `starts` on they count from `started_at`.
          additionalProperties: false
          required: [host, version, started_at, cores, memory_bytes, available_bytes, sandbox_memory_bytes, load,
                     sandboxes, queued, hindrance, starts, failed_starts, start_seconds, ends, requests, failures,
                     fetched_bytes]
          properties:
            host: { type: string }
            version: { type: string }
            started_at: { type: number }
            cores: { type: integer }
            memory_bytes: { type: integer, description: "The nearest bound: the host's, a cgroup's or the allowance." }
            available_bytes: { type: integer, description: Under that bound. }
            sandbox_memory_bytes: { type: integer }
            load: { type: number, description: The host's average over a minute. }
            sandboxes: { $ref: "#/components/schemas/Counts", description: "The live ones, by state." }
            queued: { type: integer, description: Those that wait for admission. }
            hindrance: { type: [string, "null"], description: "Why, unless it is only for their turn." }
            starts: { type: integer }
            failed_starts: { type: integer }
            start_seconds: { $ref: "#/components/schemas/Stages", description: Summed over both. }
            ends: { $ref: "#/components/schemas/Counts", description: By reason. }
            requests: { type: integer }
            failures: { $ref: "#/components/schemas/Counts", description: "Of those, by fault, with any code but `unavailable`." }
            fetched_bytes: { type: integer, description: "From the shared store, since the host's boot." }

    NetworkRules:
      type: [object, "null"]
      maxProperties: 256
      additionalProperties: { type: boolean }
      description: What may be reached; false wins. With none there is no network. network.md has the keys.

    NetworkRefusal:
      type: object
      additionalProperties: false
      required: [host, port, protocol, cause, reason, count, first_at, last_at]
      properties:
        host: { type: string, description: "A name or an address, as the sandbox gave it. For pypi, a package or file." }
        port: { type: [integer, "null"] }
        protocol: { enum: [tcp, udp, dns, pypi, other] }
        cause: { enum: [rules, limit, unreachable] }
        reason: { type: string }
        count: { type: integer }
        first_at: { type: number }
        last_at: { type: number }

    Name: { type: [string, "null"], pattern: "^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$" }

    Key: { type: [string, "null"], minLength: 1, maxLength: 256 }

    Setting:
      type: object
      properties:
        key: { $ref: "#/components/schemas/Key", description: As the query parameter. It takes the place of `id` and `resume`. }
        id: { $ref: "#/components/schemas/Name", description: The process's. By default the node picks one. }
        env: { $ref: "#/components/schemas/Strings" }
        cwd: { type: [string, "null"], description: A relative path starts at the sandbox's `workdir`. }
        user: { type: [string, "null"] }

    Command:
      allOf: [{ $ref: "#/components/schemas/Setting" }]
      description: Exactly one of `command` and `argv`.
      properties:
        command: { type: [string, "null"], description: "For bash, or sh where there is none. At most 4 MiB." }
        argv: { type: [array, "null"], minItems: 1, items: { type: string } }
        timeout:
          type: [number, "null"]
          exclusiveMinimum: 0
          maximum: 31536000
          description: Seconds until the command and all that it started are killed. None by default.

    Streams:
      type: object
      properties:
        tty:
          type: [boolean, "null"]
          description: |
            Give it a terminal, whose output counts as stdout. `TERM` is xterm-256color unless set.
            With neither `command` nor `argv` it is an interactive shell.
        rows:
          type: [integer, "null"]
          minimum: 1
          maximum: 65535
          default: 24
          description: Without `tty`, this and `columns` have no effect.
        columns: { type: [integer, "null"], minimum: 1, maximum: 65535, default: 80 }
        open_stdin: { type: [boolean, "null"], default: true, description: "Otherwise it is /dev/null, or the terminal." }

    MainRun:
      type: [object, "null"]
      description: The latest run of a sandbox's main process. Once it has ended it has `exit` or `error`.
      additionalProperties: false
      required: [run, process, pid, started_at, ended_at, exit, error]
      properties:
        run: { type: integer, description: From 1. }
        process: { type: string, description: Its id among the processes. }
        pid: { type: [integer, "null"] }
        started_at: { type: number }
        ended_at: { type: [number, "null"] }
        exit: { oneOf: [{ $ref: "#/components/schemas/Exit" }, { type: "null" }] }
        error: { oneOf: [{ $ref: "#/components/schemas/Error" }, { type: "null" }] }

    Note:
      type: object
      additionalProperties: false
      required: [text]
      properties:
        text: { type: string, minLength: 1 }
        passing:
          type: [boolean, "null"]
          description: |
            Keep it only in the node's memory, and out of `Sandbox`. A sandbox has the last 4,096 of these,
            within 4 MiB. Of the others it has at most 64, with 256 KiB together.

    AwaitedCommand:
      allOf: [{ $ref: "#/components/schemas/Command" }]
      properties:
        shell:
          $ref: "#/components/schemas/Name"
          description: |
            Run `command` in this kept shell, after those before it. It then takes no `argv`, `env`, `cwd`,
            `user` or stdin. Killing it spares the shell.
        patience:
          type: [number, "null"]
          minimum: 0
          maximum: 86400
          default: 60
          description: |
            Seconds that its output and result are held for a client that is cut off. If the node died, it is
            killed unless somebody comes for it within this time of the node's return.
        on_hangup:
          enum: [kill, wait, null]
          default: kill
          description: With `wait`, it is killed only if the client is not back within its `patience`.

    Process:
      type: object
      additionalProperties: false
      required: [id, kind, command, pid, tty, started_at, stdout_size, stderr_size, exit]
      properties:
        id: { type: string }
        kind: { enum: [command, spawned, shell] }
        command: { type: string, description: Its first 256 bytes. }
        pid: { type: [integer, "null"], description: Inside the sandbox. Null for a kept shell's command. }
        tty: { type: boolean }
        started_at: { type: number, description: Unix seconds. }
        stdout_size: { type: integer, description: "Bytes written so far, dropped ones too." }
        stderr_size: { type: integer }
        exit: { oneOf: [{ $ref: "#/components/schemas/Exit" }, { type: "null" }], description: Null while it runs. }

    PortRequest:
      type: object
      additionalProperties: false
      required: [method, path]
      properties:
        method: { type: string }
        path: { type: string, description: "With its query, percent-encoded." }
        headers:
          type: [array, "null"]
          description: "[NAME, VALUE] pairs. `Host` is `localhost:PORT` unless given."
          items: { type: array, minItems: 2, maxItems: 2, items: { type: string } }
        body_size: { type: [integer, "null"], minimum: 0, default: 0, description: The bytes that follow the line. }
        timeout:
          type: [number, "null"]
          exclusiveMinimum: 0
          maximum: 31536000
          description: Seconds that the server may keep the node waiting in all; then `response_timed_out`.

    Exit:
      type: object
      required: [exit_code, outcome, truncated, duration]
      properties:
        exit_code: { type: integer, description: 128 plus the signal's number after a signal. }
        outcome: { enum: [exited, signaled, timed_out, out_of_memory] }
        truncated: { type: boolean }
        duration: { type: number, description: Seconds. }

    Result:
      allOf: [{ $ref: "#/components/schemas/Exit" }]
      unevaluatedProperties: false
      required: [stdout, stderr]
      properties:
        stdout: { type: string, contentEncoding: base64 }
        stderr: { type: string, contentEncoding: base64 }

    Gpu: { enum: [shared, exclusive, null] }

    FnCall:
      type: object
      required: [code]
      properties:
        code: { type: string }
        language: { type: [string, "null"], default: python }
        image: { type: [string, "null"], description: In place of the language's. }
        files:
          type: [object, "null"]
          maxProperties: 5000
          additionalProperties: { type: string, contentEncoding: base64 }
          description: By their paths within the work directory.
        fetch_files: { type: [array, "null"], maxItems: 256, items: { type: string } }
        env: { $ref: "#/components/schemas/Strings" }
        compile_timeout: { type: [number, "null"], exclusiveMinimum: 0, maximum: 31536000, default: 30 }
        queue_timeout: { type: [number, "null"], exclusiveMinimum: 0, maximum: 31536000, default: 3600 }
        gpu: { $ref: "#/components/schemas/Gpu" }
        job: { type: [string, "null"], minLength: 1, maxLength: 256, description: Jobs take turns in the queue. }

    FnCallCase:
      type: object
      properties:
        stdin: { type: [string, "null"], contentEncoding: base64 }
        timeout: { type: [number, "null"], exclusiveMinimum: 0, maximum: 31536000, default: 10 }
        memory_limit_mb: { type: [integer, "null"], minimum: 16, maximum: 16777216 }
        cpu_cores_limit: { type: [number, "null"], minimum: 0.01, maximum: 4096 }
        disk_limit_mb: { type: [integer, "null"], minimum: 16, maximum: 4194304 }
        pids_limit: { type: [integer, "null"], minimum: 1, maximum: 4194304, default: 1024 }
        max_output: { type: [integer, "null"], minimum: 0, maximum: 16777216, default: 16777216 }

    FnCallResult:
      allOf: [{ $ref: "#/components/schemas/Exit" }]
      unevaluatedProperties: false
      required: [stdout, stderr, stage, cpu_seconds, peak_memory_bytes, files, unfetched, warm, gpu]
      properties:
        stdout: { type: string, contentEncoding: base64 }
        stderr: { type: string, contentEncoding: base64 }
        stage: { enum: [compile, run] }
        cpu_seconds: { type: [number, "null"] }
        peak_memory_bytes: { type: integer }
        files: { type: object, additionalProperties: { type: string, contentEncoding: base64 } }
        unfetched: { type: object, additionalProperties: { type: string }, description: Why not. }
        warm: { type: boolean, description: It was a fork of a warm Python. }
        gpu: { type: [string, "null"], description: The name of the one that it ran on. }
        compile:
          oneOf: [{ $ref: "#/components/schemas/FnCallResult" }, { type: "null" }]
          description: Outside a batch, the compiler's result if a run has followed it.
        index: { type: integer, description: "In a batch, the case's." }

    FnCallInfo:
      type: object
      additionalProperties: false
      required: [in_progress, queued, running, completed, late, abandoned, failed, languages, pools, gpus,
                 waiting_for_gpu]
      properties:
        in_progress: { type: integer, description: Calls. A batch is one. }
        queued: { type: integer, description: Programs that wait for a core. }
        running: { type: integer }
        completed: { type: integer, description: This and the next three count calls since the node's start. }
        late: { type: integer, description: "Given up because the node was too busy: `overloaded`, or a 504." }
        abandoned: { type: integer, description: Dropped because their client had left. }
        failed: { type: integer, description: Ended by another error. Those refused at once don't count. }
        languages: { type: object, additionalProperties: { type: string }, description: The image of each. }
        pools:
          type: array
          items:
            type: object
            additionalProperties: false
            required: [image, warm, imports, gpu, why_cold, lanes, ready]
            properties:
              image: { type: string }
              warm: { type: boolean }
              imports: { type: array, items: { type: string } }
              gpu: { type: boolean }
              why_cold: { type: [string, "null"] }
              lanes: { type: integer }
              ready: { type: integer }
        gpus:
          type: array
          items:
            type: object
            additionalProperties: false
            required: [name, calls, sandboxes, exclusive]
            properties:
              name: { type: string }
              calls: { type: integer }
              sandboxes: { type: integer }
              exclusive: { type: boolean }
        waiting_for_gpu: { type: integer }

    RunCodeStep:
      type: [object, "null"]
      additionalProperties: false
      required: [status, execution_time, return_code, stdout, stderr]
      properties:
        status: { enum: [Finished, TimeLimitExceeded] }
        execution_time: { type: number }
        return_code: { type: [integer, "null"], description: Minus the signal's number after a signal. }
        stdout: { type: string }
        stderr: { type: string }

    VerifyRequest:
      type: object
      additionalProperties: false
      description: Exactly one of `command` and `argv`.
      properties:
        command: { type: [string, "null"] }
        argv: { type: [array, "null"], minItems: 1, items: { type: string } }
        tests: { type: [string, "null"], description: An image to lay on top. }
        keep:
          $ref: "#/components/schemas/Patterns"
          maxItems: 256
          description: Where the sandbox's changes count. By default its workdir.
        steering:
          $ref: "#/components/schemas/Patterns"
          maxItems: 256
          description: More files that steer a test runner, or with `!` fewer.
        drop_steering: { type: [boolean, "null"], default: false }
        fetch: { type: [array, "null"], maxItems: 256, items: { type: string }, description: "32 MiB in all." }
        network_rules: { $ref: "#/components/schemas/NetworkRules" }
        timeout: { type: [number, "null"], exclusiveMinimum: 0, maximum: 31536000, default: 3600 }
        env: { $ref: "#/components/schemas/Strings" }
        cwd: { type: [string, "null"] }
        user: { type: [string, "null"] }
        max_output: { type: [integer, "null"], minimum: 0, maximum: 16777216, default: 16777216 }
        max_files: { type: [integer, "null"], minimum: 1, maximum: 2000000, default: 200000 }
        max_size: { type: [integer, "null"], minimum: 0, maximum: 1099511627776, default: 4294967296 }

    Verdict:
      allOf: [{ $ref: "#/components/schemas/Exit" }]
      unevaluatedProperties: false
      required: [stdout, stderr, kept_files, steering, unlisted_steering, missing, files, unfetched]
      properties:
        stdout: { type: string, contentEncoding: base64 }
        stderr: { type: string, contentEncoding: base64 }
        kept_files: { type: integer, description: "Files and links written, and paths deleted." }
        steering:
          type: array
          maxItems: 1000
          items:
            type: object
            additionalProperties: false
            required: [path, change, reason, dropped]
            properties:
              path: { type: string }
              change: { enum: [added, replaced, deleted] }
              reason: { enum: [runner, link, privilege, test, result] }
              dropped: { type: boolean }
        unlisted_steering: { type: integer }
        missing: { type: array, items: { type: string }, description: Paths of `keep` where nothing lies. }
        files: { type: object, additionalProperties: { type: string, contentEncoding: base64 } }
        unfetched: { type: object, additionalProperties: { type: string, description: The reason. } }

    AuditEvent:
      type: object
      additionalProperties: false
      required: [kind, subject, detail, count]
      properties:
        kind: { enum: [connection, name, package, program, limit, process, unlisted, incomplete] }
        subject: { type: string, description: The code inside may have chosen this text. }
        detail: { type: string }
        count: { type: integer }

    LogEntry:
      type: object
      additionalProperties: false
      required: [number, operation, key, at, duration, arguments, result, error]
      properties:
        number: { type: integer, description: "From 1, in each log." }
        operation:
          enum: [create, exec, spawn, open_shell, wait, kill, read_output, write_stdin, signal, resize, read_file,
                 write_file, download, upload, lend_file, stat, list_dir, request, connect, screenshot, input,
                 make_dir, remove, rename, watch, unwatch, start_main, set_deadline,
                 set_network_rules, verify, pack_diff, fork, pause, resume, stop, model_call, dropped]
          description: "`model_call` is only in a trajectory, and `dropped` is the last line of a full log."
        key: { type: [string, "null"], description: Or a model call's id. }
        at: { type: [number, "null"], description: Unix seconds. Null only for `dropped`. }
        duration: { type: [number, "null"], description: "Null while it runs, and if the node died meanwhile." }
        arguments: { type: object, description: "The request's JSON, its query as text, and its `process` or `port`." }
        result: { type: [object, "null"], description: "The answer's JSON with any preface, and without the output." }
        error: { oneOf: [{ $ref: "#/components/schemas/Error" }, { type: "null" }] }
        input: { type: string }
        stdout: { type: string, description: "This and `stderr` are of `exec`, `verify` and `read_output`." }
        stderr: { type: string }
        output: { type: string, description: Of any other operation. }
        dropped:
          type: object
          additionalProperties: { type: integer }
          description: By field, the bytes that it lacks. For `dropped`, the count of `operations` or of whole `logs`.
        sandbox: { type: string, description: "In a trajectory, whose log it is from." }
      patternProperties:
        "^(input|stdout|stderr|output)_base64$": { type: string, contentEncoding: base64, description: If it is not UTF-8. }

    Replay:
      type: object
      additionalProperties: false
      required: [replayed, passed_over, differences]
      properties:
        replayed: { type: integer }
        passed_over: { type: integer }
        differences: { type: array, maxItems: 100, items: { $ref: "#/components/schemas/Difference" } }

    Difference:
      type: object
      additionalProperties: false
      required: [number, operation, field, expected, actual]
      properties:
        number: { type: integer, description: Of its line in the request. }
        operation: { type: string }
        field: { type: string, description: "One of the entry or of its result; `dropped` if it can't be done." }
        expected: { description: "Of output, 4 KiB from a little before `offset`." }
        actual: {}
        offset: { type: integer, description: Where two outputs part. }

    JobInfo:
      type: object
      additionalProperties: false
      required: [name, project, paused, has_trainer, policy_version, queued, running, results, model_calls, abandoned_at]
      properties:
        name: { type: string }
        project: { type: string }
        paused: { type: boolean }
        has_trainer: { type: boolean }
        policy_version: { type: [string, "null"], description: Of the last heartbeat. Null if it has had no trainer. }
        queued: { type: integer }
        running: { type: integer }
        results: { type: integer, description: Not acknowledged. }
        model_calls: { type: integer, description: With no reply yet. }
        abandoned_at: { type: [number, "null"], description: "Unix seconds, unless somebody comes. Null with a trainer, or nothing to end." }

    Rollout:
      type: object
      additionalProperties: false
      required: [name, sandbox, run]
      properties:
        name: { type: string, minLength: 1, maxLength: 256, description: A repeat makes no second one. Other arguments are `invalid_argument`. }
        sandbox: { $ref: "#/components/schemas/SandboxRequest", description: "With no `key`, no `timeout` and no other `job`." }
        worker:
          oneOf: [{ $ref: "#/components/schemas/SandboxRequest" }, { type: "null" }]
          description: Likewise, and no full VM. `run` is then done there, and must `report`.
        run:
          type: object
          additionalProperties: false
          description: Exactly one of `command` and `argv`.
          properties:
            command: { type: [string, "null"] }
            argv: { type: [array, "null"], minItems: 1, items: { type: string } }
            stdin: { type: [string, "null"], contentEncoding: base64 }
            env: { $ref: "#/components/schemas/Strings" }
            cwd: { type: [string, "null"] }
            user: { type: [string, "null"] }
            timeout: { type: [number, "null"], exclusiveMinimum: 0, maximum: 31536000, default: 86400 }
            max_output: { type: [integer, "null"], minimum: 0, maximum: 16777216, default: 4194304 }
        verify:
          oneOf: [{ $ref: "#/components/schemas/VerifyRequest" }, { type: "null" }]
          description: Not with a `worker`. The reward is 1 if it exits with 0, and else 0. Its `max_output` is as in `run`.
        reward_file: { type: [string, "null"], description: "The reward is instead the number that `verify` leaves here, or 0." }
        labels: { $ref: "#/components/schemas/Strings" }
        restarts: { type: [integer, "null"], minimum: 0, maximum: 16, default: 3, description: After a preemption that its agent did not outlast. }
        live_streams: { type: [boolean, "null"], default: false, description: Pass each piece of a model's reply on at once. }

    RolloutInfo:
      type: object
      additionalProperties: false
      required: [name, state, sandbox, worker, labels]
      properties:
        name: { type: string }
        state: { enum: [queued, running, finished, acknowledged], description: Only a repeated submission shows the last two. }
        sandbox: { type: [string, "null"], description: "This and `worker` are ids, while it runs." }
        worker: { type: [string, "null"] }
        labels: { type: object, additionalProperties: { type: string } }

    RolloutNames:
      type: object
      additionalProperties: false
      properties:
        names: { type: [array, "null"], maxItems: 1024, items: { type: string } }

    RolloutResult:
      type: object
      additionalProperties: false
      required: [name, status, reward, error, labels, policy_versions, model_calls, failed_model_calls, held, attempts,
                 sandboxes, worker, submitted_at, finished_at]
      properties:
        name: { type: string }
        status: { enum: [completed, failed, cancelled] }
        reward: { type: [number, "null"], description: Null unless it completed. }
        error:
          oneOf: [{ $ref: "#/components/schemas/Error" }, { type: "null" }]
          description: >-
            Why it failed, or how its agent wrecked the sandbox. The codes `worker_failed`, `model_failed` and
            `preempted` are only a result's.
        labels: { type: object, additionalProperties: { type: string } }
        policy_versions: { type: array, items: { type: string }, description: Those that answered its model calls. }
        model_calls: { type: integer }
        failed_model_calls: { type: integer, description: Those that got a status from 400. }
        held: { type: number, description: "The seconds of those that a preemption, a hold or a restart kept waiting." }
        attempts: { type: integer }
        sandboxes: { type: array, items: { type: string }, description: "Ids, of the last attempt." }
        worker: { type: [string, "null"] }
        submitted_at: { type: number }
        finished_at: { type: number }
        run: { $ref: "#/components/schemas/Result", description: "With the last 64 KiB of each output, as is `verdict`." }
        verdict: { $ref: "#/components/schemas/Verdict" }
        info: { description: What its worker reported. }
        reason: { type: string, description: "What cancelled it, or why its reward file gave 0." }
        doubtful_reward: { type: number, description: What one that failed was given all the same. }

    Report:
      type: object
      additionalProperties: false
      properties:
        reward: { type: [number, "null"] }
        info: { description: Any JSON of up to 1 MiB. }
        error:
          type: [object, "null"]
          description: With the fault `sandbox` the rollout completes, by default with a reward of 0. With any other it fails.
          required: [code, message, fault]
          properties:
            code: { type: string, description: An unknown one becomes `worker_failed`. }
            message: { type: string, maxLength: 65536 }
            fault: { enum: [platform, request, sandbox] }

    FileInfo:
      type: object
      additionalProperties: false
      required: [name, type, size, mode, uid, gid, mtime, link_target]
      properties:
        name: { type: string, description: Bytes that are not UTF-8 are replaced. }
        type: { enum: [file, directory, symlink, fifo, char_device, block_device, socket] }
        size: { type: integer }
        mode: { type: integer, description: Permission bits. }
        uid: { type: integer }
        gid: { type: integer }
        mtime: { type: number }
        link_target: { type: [string, "null"] }

    Image:
      type: object
      additionalProperties: false
      required: [name, digest, created_at, size_bytes, layers, defaults, origin, platform, shared, base_layers, config,
                 kind, project]
      properties:
        name: { type: string, description: After `PROJECT::` unless it is of the call's own project. }
        digest: { type: string }
        created_at: { type: number }
        size_bytes: { type: integer }
        layers:
          type: array
          items:
            type: object
            additionalProperties: false
            required: [digest, metadata_bytes, data_bytes, inodes, source]
            properties:
              digest: { type: string }
              metadata_bytes: { type: integer }
              data_bytes: { type: integer }
              inodes: { type: integer }
              source:
                type: [string, "null"]
                description: The digest of the uncompressed Docker layer that it was made from.
        defaults:
          type: object
          description: What a Docker image says of how to run it.
          additionalProperties: false
          required: [env, user, workdir, entrypoint, cmd]
          properties:
            env: { type: array, items: { type: string }, description: NAME=VALUE }
            user: { type: [string, "null"] }
            workdir: { type: [string, "null"] }
            entrypoint: { type: array, items: { type: string } }
            cmd: { type: array, items: { type: string } }
        origin: { type: [string, "null"], description: The digest that its registry or archive knows it by. }
        platform: { type: [string, "null"], description: "What a Docker image was built for, such as linux/amd64." }
        shared: { type: boolean, description: "It is in the shared store, and not the node's own." }
        base_layers:
          type: integer
          description: So many of the lowest layers are the base that it was packed on, and count only in a base.
        config:
          type: object
          description: The rest of its Docker config, such as Labels. Only builds and exports use it.
        kind: { enum: [files, disk, snapshot], description: The last two are for full VMs. }
        project: { type: string }

    Stack:
      type: object
      required: [image]
      properties:
        image: { type: string }
        workspace: { type: [string, "null"] }
        toolkits: { type: [array, "null"], items: { type: string } }

    Patterns:
      type: [array, "null"]
      maxItems: 10000
      items: { type: string, description: "As in a .dockerignore, but each begins with `/` or `**`." }

    BuildRequest:
      type: object
      additionalProperties: false
      oneOf: [{ required: [dockerfile] }, { required: [dockerfile_path] }]
      properties:
        dockerfile: { type: string, description: Its text. }
        dockerfile_path: { type: string, description: Or its place in the context. Not with `dry_run`. }
        names: { type: [array, "null"], minItems: 1, maxItems: 64, items: { type: string } }
        target: { type: [string, "null"], description: A stage. By default the last. }
        build_args: { $ref: "#/components/schemas/Strings" }
        labels: { $ref: "#/components/schemas/Strings", description: For the image. }
        secrets: { $ref: "#/components/schemas/Strings", description: By id. }
        cache: { type: [boolean, "null"], default: true }
        pull: { type: [boolean, "null"], default: false, description: Even the bases that the node has. }
        credentials: { $ref: "#/components/schemas/PullRequest/properties/credentials" }
        network_rules: { $ref: "#/components/schemas/NetworkRules" }
        memory_limit_mb: { type: [integer, "null"], default: 16384, description: This and the next four are each RUN's. }
        cpu_cores_limit: { type: [number, "null"] }
        disk_limit_mb: { type: [integer, "null"] }
        qos: { type: [string, "null"] }
        job: { type: [string, "null"] }
        step_timeout: { type: [number, "null"], description: Seconds for each RUN. }
        dry_run: { type: [boolean, "null"], default: false, description: Only read the Dockerfile. }

    BuildStep:
      type: object
      additionalProperties: false
      required: [line, instruction, state]
      properties:
        line: { type: integer }
        instruction: { type: string, description: "On one line, and cut if it is long." }
        state: { enum: [running, waiting, cached, done], description: Waiting is for another build. }

    Check:
      type: object
      additionalProperties: false
      required: [passed, findings, unlisted, projects, entries, size_bytes]
      properties:
        passed: { type: boolean, description: No finding is an error. }
        findings:
          type: array
          description: The first 1,000, errors first.
          items:
            type: object
            additionalProperties: false
            required: [kind, severity, path, message]
            properties:
              kind: { type: string, description: Stable. The manual's page on environments lists them. }
              severity: { enum: [error, warning] }
              path: { type: string }
              message: { type: string }
        unlisted: { type: integer }
        projects: { type: array, items: { type: string } }
        entries: { type: integer }
        size_bytes: { type: integer }

    PullRequest:
      type: object
      additionalProperties: false
      required: [image]
      properties:
        image: { type: string, minLength: 1, description: "[REGISTRY/]NAME[:TAG|@DIGEST]" }
        platform: { type: [string, "null"], description: "OS/ARCHITECTURE[/VARIANT]. By default the node's." }
        force: { type: [boolean, "null"], description: Fetch every layer again to repair the shared store. }
        credentials:
          type: [object, "null"]
          description: |
            By the registry's HOST[:PORT], or `docker.io`. Each goes only to that registry, and is not stored.
            For any other the node uses its own Docker config.
          additionalProperties:
            type: object
            additionalProperties: false
            properties:
              username: { type: [string, "null"] }
              password: { type: [string, "null"] }
              identity_token: { type: [string, "null"], description: An OAuth 2 refresh token. }

    PullProgress:
      type: object
      description: All 0 until the manifest has come. Bytes are compressed ones, and a known layer counts as done.
      additionalProperties: false
      required: [bytes_done, bytes_total, layers_done, layers_total]
      properties:
        bytes_done: { type: integer }
        bytes_total: { type: integer }
        layers_done: { type: integer }
        layers_total: { type: integer }

    Pulled:
      type: object
      additionalProperties: false
      required: [image, is_new]
      properties:
        image: { $ref: "#/components/schemas/Image" }
        is_new: { type: boolean, description: False if the name already stood for what the registry has. }

    Location:
      type: object
      additionalProperties: false
      oneOf: [{ required: [name, registry] }, { required: [error] }]
      properties:
        name: { type: string, description: What the image is called once it is pulled. }
        registry: { type: string, description: Its key in a pull's `credentials`. }
        error: { $ref: "#/components/schemas/Error" }

    Quota:
      type: object
      description: Null is no limit.
      additionalProperties: false
      required: [max_sandboxes, max_cpu_cores, max_memory_mb, max_gpus, max_stored_bytes]
      properties:
        max_sandboxes: { type: [integer, "null"] }
        max_cpu_cores: { type: [number, "null"] }
        max_memory_mb: { type: [integer, "null"] }
        max_gpus: { type: [number, "null"] }
        max_stored_bytes: { type: [integer, "null"] }

    QuotaChange:
      type: object
      description: What is left out stays. No limit may be above one that binds the giver.
      properties:
        max_sandboxes: { anyOf: [{ type: [integer, "null"], minimum: 0 }, { const: unlimited }], description: "Live at once." }
        max_cpu_cores: { anyOf: [{ type: [number, "null"], minimum: 0 }, { const: unlimited }], description: "The sum of limits." }
        max_memory_mb: { anyOf: [{ type: [integer, "null"], minimum: 0 }, { const: unlimited }], description: "The sum of limits." }
        max_gpus: { anyOf: [{ type: [number, "null"], minimum: 0 }, { const: unlimited }], description: "A shared one counts as a part." }
        max_stored_bytes: { anyOf: [{ type: [integer, "null"], minimum: 0 }, { const: unlimited }], description: "Of images." }

    Amounts:
      type: object
      additionalProperties: false
      required: [sandboxes, cpu_cores, memory_mb, gpus, stored_bytes]
      properties:
        sandboxes: { type: integer }
        cpu_cores: { type: number }
        memory_mb: { type: integer }
        gpus: { type: number }
        stored_bytes: { type: integer }

    ProjectRequest:
      type: object
      allOf: [{ $ref: "#/components/schemas/QuotaChange" }]
      required: [path]
      properties:
        path: { type: string, description: "At most 8 names, and 120 bytes." }

    Project:
      type: object
      additionalProperties: false
      required: [path, created_at, quota, effective_quota]
      properties:
        path: { type: string }
        created_at: { type: number }
        quota: { $ref: "#/components/schemas/Quota" }
        effective_quota: { $ref: "#/components/schemas/Quota", description: The least of its own and those above. }

    RemovedProject:
      type: object
      additionalProperties: false
      required: [path, projects, sandboxes, images]
      properties:
        path: { type: string }
        projects: { type: integer }
        sandboxes: { type: integer }
        images: { type: integer }

    ProjectUse:
      type: object
      description: "`used` takes in the projects under it, and `quota` is its own."
      additionalProperties: false
      required: [path, used, quota]
      properties:
        path: { type: string }
        used: { $ref: "#/components/schemas/Amounts" }
        quota: { $ref: "#/components/schemas/Quota" }

    PrincipalUse:
      type: object
      description: "`charged` adds what others made with tokens that came from it."
      additionalProperties: false
      required: [principal, used, charged, quota]
      properties:
        principal: { type: string }
        used: { $ref: "#/components/schemas/Amounts" }
        charged: { $ref: "#/components/schemas/Amounts" }
        quota: { $ref: "#/components/schemas/Quota" }

    JobUse:
      type: object
      additionalProperties: false
      required: [project, job, used]
      properties:
        project: { type: string }
        job: { type: string }
        used: { $ref: "#/components/schemas/Amounts" }

    ProjectUsage:
      type: object
      description: The lists leave out whoever has nothing in use.
      additionalProperties: false
      required: [project, used, quota, projects, principals, jobs]
      properties:
        project: { type: string }
        used: { $ref: "#/components/schemas/Amounts" }
        quota: { $ref: "#/components/schemas/Quota" }
        projects: { type: array, items: { $ref: "#/components/schemas/ProjectUse" } }
        principals: { type: array, items: { $ref: "#/components/schemas/PrincipalUse" } }
        jobs: { type: array, items: { $ref: "#/components/schemas/JobUse" } }

    ManagementCall:
      type: object
      additionalProperties: false
      required: [number, at, principal, token, project, action, subject, detail, error]
      properties:
        number: { type: integer }
        at: { type: number }
        principal: { type: string }
        token: { type: [string, "null"] }
        project: { type: string }
        action: { type: string, description: "Such as `token.create`." }
        subject: { type: string }
        detail: { type: string }
        error: { type: [string, "null"], description: "The code, if it failed. `detail` is then the message." }

    PrincipalRequest:
      type: object
      allOf: [{ $ref: "#/components/schemas/QuotaChange" }]
      required: [name]
      properties:
        name: { type: string }

    Principal:
      type: object
      additionalProperties: false
      required: [id, project, created_at, quota]
      properties:
        id: { type: string, description: "NAME@PATH" }
        project: { type: string }
        created_at: { type: number }
        quota: { $ref: "#/components/schemas/Quota" }

    GrantRequest:
      type: object
      additionalProperties: false
      required: [principal]
      properties:
        principal: { type: string, description: "NAME in that project, or NAME@PATH of one above." }
        rights: { type: [array, "null"], items: { type: string }, description: "Each may be `GROUP.*` or `*`." }
        job: { type: [string, "null"], minLength: 1, maxLength: 256 }

    Grant:
      type: object
      additionalProperties: false
      required: [project, principal, rights, in_force, job, given_by, created_at]
      properties:
        project: { type: string }
        principal: { type: string }
        rights: { type: array, items: { type: string } }
        in_force: { type: array, items: { type: string }, description: "Those that its giver still holds." }
        job: { type: [string, "null"] }
        given_by: { type: string }
        created_at: { type: number }

    ShareRequest:
      type: object
      additionalProperties: false
      required: [image, to]
      properties:
        image: { type: string, description: "A name, or `*` for every image." }
        to: { type: string, description: "A project's path." }

    Share:
      type: object
      additionalProperties: false
      required: [project, image, to, in_force, given_by, created_at]
      properties:
        project: { type: string }
        image: { type: string }
        to: { type: string }
        in_force: { type: boolean, description: "Whether its giver may still share." }
        given_by: { type: string }
        created_at: { type: number }

    TokenRequest:
      type: object
      additionalProperties: false
      properties:
        principal: { type: [string, "null"], description: "By default the project's `manager`, or the caller's own in its own project." }
        rights: { type: [array, "null"], items: { type: string }, minItems: 1, description: "By default the caller's; fewer with a job or sandboxes." }
        job: { type: [string, "null"], minLength: 1, maxLength: 256 }
        sandboxes: { type: [array, "null"], items: { type: string }, minItems: 1, maxItems: 256 }
        expires_in: { type: [number, "null"], exclusiveMinimum: 0, maximum: 315360000, description: "Seconds. By default 30 days, within its maker's." }
        note: { type: [string, "null"], maxLength: 256 }

    Renewal:
      type: object
      additionalProperties: false
      properties:
        expires_in: { type: [number, "null"], exclusiveMinimum: 0, maximum: 315360000, description: "Seconds. By default 30 days, within its maker's." }
        rotate: { type: [boolean, "null"], default: false, description: "Give it a new secret." }

    Token:
      type: object
      additionalProperties: false
      required: [id, project, principal, state, rights, in_force, job, sandboxes, note, made_by, created_at, expires_at, secret]
      properties:
        id: { type: string }
        project: { type: string }
        principal: { type: string }
        state: { enum: [active, expired, revoked] }
        rights: { type: array, items: { type: string } }
        in_force: { type: array, items: { type: string }, description: "Those that its principal and its makers still hold." }
        job: { type: [string, "null"] }
        sandboxes: { type: array, items: { type: string } }
        note: { type: string }
        made_by: { type: [string, "null"], description: "A token's id. Null for the administrator." }
        created_at: { type: number }
        expires_at: { type: number, description: "The soonest of its own end and its makers'." }
        secret: { type: [string, "null"], description: "Only in the answer that made it." }

    Revoked:
      type: object
      additionalProperties: false
      required: [id, tokens, grants, shares]
      properties:
        id: { type: string }
        tokens: { type: integer }
        grants: { type: integer }
        shares: { type: integer }

    Identity:
      type: object
      additionalProperties: false
      required: [principal, project, rights, quota, token]
      properties:
        principal: { type: string }
        project: { type: string }
        rights: { type: array, items: { type: string } }
        quota: { $ref: "#/components/schemas/Quota" }
        token: { anyOf: [{ $ref: "#/components/schemas/Token" }, { type: "null" }] }

    ClusterInfo:
      type: object
      additionalProperties: false
      required: [gateways, etcd, nodes]
      properties:
        gateways: { type: integer }
        etcd: { type: boolean, description: Whether this gateway's view of etcd is current. }
        nodes: { type: array, items: { $ref: "#/components/schemas/NodeInfo" } }

    NodeInfo:
      type: object
      additionalProperties: false
      required: [id, address, pool, state, version, labels, projects, backends, gpus, cores,
                 memory_mb, capacity, sandboxes, use, start_seconds, jobs]
      properties:
        id: { type: string }
        address: { type: string }
        pool: { enum: [main, burst] }
        state: { enum: [ready, draining, unreachable, lost] }
        version: { type: string }
        labels: { type: object, additionalProperties: { type: string } }
        projects: { type: array, items: { type: string }, description: Those that it is reserved for. }
        backends: { type: array, items: { type: string } }
        gpus: { type: integer }
        cores: { type: integer }
        memory_mb: { type: integer }
        capacity: { type: integer, description: In sandboxes. }
        sandboxes: { type: integer }
        use: { type: number, description: 1 is full. }
        start_seconds: { type: number }
        jobs: { type: array, items: { $ref: "#/components/schemas/NodeJob" } }

    NodeJob:
      type: object
      additionalProperties: false
      required: [project, job, sandboxes]
      properties:
        project: { type: string }
        job: { type: [string, "null"] }
        sandboxes: { type: integer }

    Drained:
      type: object
      additionalProperties: false
      required: [node, moved, stayed, rollouts]
      properties:
        node: { type: string }
        moved: { type: array, items: { $ref: "#/components/schemas/Moved" } }
        stayed: { type: array, items: { $ref: "#/components/schemas/Stayed" } }
        rollouts: { type: integer, description: The unfinished ones that it runs or leads. }

    Moved:
      type: object
      additionalProperties: false
      required: [sandbox, node]
      properties:
        sandbox: { type: string }
        node: { type: string }

    Stayed:
      type: object
      additionalProperties: false
      required: [sandbox, reason]
      properties:
        sandbox: { type: string }
        reason: { type: string }

    BurstStore:
      type: object
      additionalProperties: false
      required: [images, removed, copied_bytes, size_bytes]
      properties:
        images: { type: array, items: { $ref: "#/components/schemas/BurstImage" } }
        removed: { type: array, items: { type: string } }
        copied_bytes: { type: integer }
        size_bytes: { type: integer }

    BurstImage:
      type: object
      additionalProperties: false
      required: [name, digest, uses, size_bytes]
      properties:
        name: { type: string }
        digest: { type: string }
        uses: { type: integer }
        size_bytes: { type: integer }

    Use:
      type: object
      additionalProperties: false
      required: [main, burst, burst_nodes, burst_nodes_wanted]
      properties:
        main: { type: number, description: 1 is full. }
        burst: { type: number }
        burst_nodes: { type: integer }
        burst_nodes_wanted: { type: integer }
