services:
  main:
    depends_on:
      store:
        condition: service_healthy
    volumes:
      - ${HOST_VERIFIER_LOGS_PATH}:${ENV_VERIFIER_LOGS_PATH}
  store:
    image: tools
    command: sh -c 'python3 -m http.server 8000 --directory /srv 2> /srv/requests'
    volumes:
      - ./word:/srv/word:ro
    healthcheck:
      test: curl -sf localhost:8000
      interval: 200ms
      retries: 300
