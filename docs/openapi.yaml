openapi: 3.1.0
info:
  title: dsec
  version: 0.1.0
  license: { name: Apache-2.0, identifier: Apache-2.0 }
  description: |
    Sandboxes for training and evaluating AI agents. What a command did is a `Result`; what could
    not be done is an `Error`. Unknown fields and query parameters are refused. A field that is
    `null` counts as left out. A JSON body holds at most 8 MiB.

    ## Streams

    A body of type `application/vnd.dsec.stream` is a run of frames: one byte of kind, a 32-bit
    big-endian length, and at most 1 MiB of payload.

    | Kind | Payload |
    |---|---|
    | 1 | Data: stdout, or the bytes of a file or tar |
    | 2 | stderr |
    | 3 | The end, as JSON: a command's `Exit`, or `{}` |
    | 4 | The end, as JSON: an `Error` |

    A stream that stops before a frame of kind 3 or 4 was cut off. An error that comes before the
    first frame is an ordinary error response. The server may answer before it has read all of a
    request's body, and then discards the rest.
paths:
  /healthz:
    get:
      operationId: health
      responses:
        "200":
          description: The node is serving.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [status, version]
                properties:
                  status: { const: ok }
                  version: { type: string }
        default: { $ref: "#/components/responses/Error" }

  /v1/images:
    get:
      operationId: listImages
      responses:
        "200":
          description: Every named image, sorted by name.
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
      summary: Make an image from a tar, plain or compressed with gzip, zstd or xz.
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
      requestBody: { $ref: "#/components/requestBodies/Tar" }
      responses:
        "201": { $ref: "#/components/responses/Image" }
        default: { $ref: "#/components/responses/Error" }

  /v1/images/{reference}:
    parameters:
      - name: reference
        in: path
        required: true
        schema: { type: string }
        description: NAME[:TAG] or a digest, with any `/` percent-encoded.
    get:
      operationId: inspectImage
      responses:
        "200": { $ref: "#/components/responses/Image" }
        default: { $ref: "#/components/responses/Error" }
    delete:
      operationId: removeImage
      summary: Remove the name. Sandboxes that use the image go on.
      responses:
        "200": { $ref: "#/components/responses/Image" }
        default: { $ref: "#/components/responses/Error" }

  /v1/sandboxes:
    get:
      operationId: listSandboxes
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
      responses:
        "200": { $ref: "#/components/responses/Sandboxes" }
        default: { $ref: "#/components/responses/Error" }
    post:
      operationId: createSandbox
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
      summary: Describe a live sandbox, or one that ended lately. This does not count as activity.
      responses:
        "200": { $ref: "#/components/responses/Sandbox" }
        default: { $ref: "#/components/responses/Error" }
    delete:
      operationId: stopSandbox
      summary: End a sandbox and remove its disk. Succeeds if it has already ended.
      responses:
        "200": { $ref: "#/components/responses/Sandbox" }
        default: { $ref: "#/components/responses/Error" }

  /v1/sandboxes/{id}/exec:
    parameters: [{ $ref: "#/components/parameters/Id" }]
    post:
      operationId: exec
      summary: Run a command, and answer when it ends. If the client hangs up, the command is killed.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              allOf: [{ $ref: "#/components/schemas/Command" }]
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
      summary: The same, with input and output of any size flowing while the command runs.
      requestBody:
        required: true
        description: |
          One line of JSON, a newline, and then the bytes of stdin. The JSON is a `Command`, and may
          have `max_output`: the bytes sent of stdout, and of stderr. Without it all is sent.
        content:
          application/octet-stream: {}
      responses:
        "200":
          description: Output, then an `Exit`.
          content:
            application/vnd.dsec.stream: {}
        default: { $ref: "#/components/responses/Error" }

  /v1/sandboxes/{id}/file:
    parameters: &file-parameters
      - $ref: "#/components/parameters/Id"
      - $ref: "#/components/parameters/Path"
      - $ref: "#/components/parameters/User"
    get:
      operationId: readFile
      parameters: [{ $ref: "#/components/parameters/MaxSize" }]
      responses:
        "200":
          description: A regular file's bytes; in frames if the request accepts a stream.
          content:
            application/octet-stream: {}
            application/vnd.dsec.stream: {}
        default: { $ref: "#/components/responses/Error" }
    put:
      operationId: writeFile
      summary: Write a regular file. Missing parents are made, and owned by the user.
      parameters:
        - name: mode
          in: query
          schema: { type: string, pattern: "^[0-7]{1,4}$" }
          description: Octal. Without it a new file gets 644, and an existing one keeps its mode.
      requestBody:
        content:
          application/octet-stream: {}
      responses:
        "204": { description: Written. }
        default: { $ref: "#/components/responses/Error" }

  /v1/sandboxes/{id}/tree:
    parameters: *file-parameters
    get:
      operationId: downloadTree
      parameters: [{ $ref: "#/components/parameters/MaxSize" }]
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
      summary: Unpack a tar into the directory, which is made if missing. The user owns what arrives.
      requestBody: { $ref: "#/components/requestBodies/Tar" }
      responses:
        "204": { description: Unpacked. }
        default: { $ref: "#/components/responses/Error" }

  /v1/sandboxes/{id}/stat:
    parameters: *file-parameters
    get:
      operationId: stat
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

  /v1/jobs/{name}/stop:
    parameters: [{ name: name, in: path, required: true, schema: { type: string } }]
    post:
      operationId: stopJob
      summary: Stop every sandbox of the job, those being created too, and list them.
      responses:
        "200": { $ref: "#/components/responses/Sandboxes" }
        default: { $ref: "#/components/responses/Error" }

components:
  parameters:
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
      content:
        application/json:
          schema: { $ref: "#/components/schemas/Error" }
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

    Strings:
      type: [object, "null"]
      additionalProperties: { type: string }

    SandboxRequest:
      type: object
      additionalProperties: false
      required: [container_image]
      description: |
        `disk_limit_mb`, `qos`, `network_rules`, `protected_paths` and `key` are reserved, and refused
        with the code `unsupported` unless null or empty.
      properties:
        backend: { enum: [container, null], default: container }
        container_image: { type: string }
        workspace: { type: [string, "null"] }
        toolkits: { type: [array, "null"], maxItems: 32, items: { type: string } }
        memory_limit_mb: { type: [integer, "null"], minimum: 16, maximum: 16777216, default: 4096 }
        cpu_cores_limit:
          type: [number, "null"]
          minimum: 0.01
          maximum: 4096
          description: CPU time, in cores. By default there is no cap, and busy sandboxes share equally.
        pids_limit: { type: [integer, "null"], minimum: 1, maximum: 4194304, default: 4096 }
        init_user: { type: [string, "null"], default: root, description: "USER[:GROUP], by name or number." }
        env: { $ref: "#/components/schemas/Strings" }
        workdir: { type: [string, "null"], default: /, description: Absolute. Made if missing. }
        ttl_running_stop:
          type: [number, "null"]
          exclusiveMinimum: 0
          maximum: 31536000
          default: 86400
          description: Seconds with no command or file call in progress before the sandbox is stopped.
        job: { type: [string, "null"], minLength: 1, maxLength: 256 }
        labels: { $ref: "#/components/schemas/Strings" }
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
                 ended_at, end_reason, end_message, usage]
      properties:
        id: { type: string }
        state: { enum: [creating, running, stopping, stopped, failed] }
        backend: { type: string }
        container_image: { type: string }
        workspace: { type: [string, "null"] }
        toolkits: { type: array, items: { type: string } }
        image_digests: { type: array, items: { type: string }, description: Lowest first. }
        memory_limit_mb: { type: integer }
        cpu_cores_limit: { type: [number, "null"] }
        pids_limit: { type: integer }
        init_user: { type: string }
        workdir: { type: string }
        ttl_running_stop: { type: number }
        job: { type: [string, "null"] }
        labels: { type: object, additionalProperties: { type: string } }
        created_at: { type: number, description: Unix seconds. }
        ended_at: { type: [number, "null"] }
        end_reason: { enum: [requested, idle, cancelled, lost, null] }
        end_message: { type: [string, "null"] }
        usage:
          type: [object, "null"]
          description: What its commands use, page cache included. Null unless it is running.
          additionalProperties: false
          required: [memory_bytes, peak_memory_bytes, processes]
          properties:
            memory_bytes: { type: integer }
            peak_memory_bytes: { type: integer }
            processes: { type: integer }

    Command:
      type: object
      description: Exactly one of `command` and `argv`. `key` is reserved, and refused unless null.
      properties:
        command: { type: [string, "null"], description: "For bash, or sh where there is none. At most 4 MiB." }
        argv: { type: [array, "null"], minItems: 1, items: { type: string } }
        env: { $ref: "#/components/schemas/Strings" }
        cwd: { type: [string, "null"], description: A relative path starts at the sandbox's `workdir`. }
        user: { type: [string, "null"] }
        timeout:
          type: [number, "null"]
          exclusiveMinimum: 0
          maximum: 31536000
          description: Seconds until the command and all that it started are killed. None by default.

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
      required: [name, digest, created_at, size_bytes, layers]
      properties:
        name: { type: string }
        digest: { type: string }
        created_at: { type: number }
        size_bytes: { type: integer }
        layers:
          type: array
          items:
            type: object
            additionalProperties: false
            required: [digest, metadata_bytes, data_bytes, inodes]
            properties:
              digest: { type: string }
              metadata_bytes: { type: integer }
              data_bytes: { type: integer }
              inodes: { type: integer }
