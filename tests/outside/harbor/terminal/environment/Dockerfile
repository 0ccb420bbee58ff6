FROM tools
COPY --from=tmux / /
WORKDIR /app
