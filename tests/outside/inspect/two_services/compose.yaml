services:
  vault:
    image: debian
    environment:
      SECRET: ${SAMPLE_METADATA_SECRET}
    command: sh -c 'echo $$SECRET > /srv/secret && exec python3 -m http.server 8000 --directory /srv'
    healthcheck:
      test: [CMD, bash, -c, ": < /dev/tcp/127.0.0.1/8000"]
      interval: 200ms
      retries: 300
    networks: [lab]
  default:
    build: ../dockerfile
    command: tail -f /dev/null
    init: true
    depends_on:
      vault:
        condition: service_healthy
    networks: [lab]

networks:
  lab:
    internal: true
