FROM tools
RUN useradd agent && install -d -o agent /app
WORKDIR /app
