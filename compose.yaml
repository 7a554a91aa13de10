# Two replicas that share a speaker store. Set VOXLLR_API_KEYS and POSTGRES_PASSWORD, then `docker compose up`.
services:
  voxllr:
    build:
      context: .
      args:
        BUNDLE: ${BUNDLE:-}
    deploy:
      replicas: 2
    ports:
      - "127.0.0.1:8000-8001:8000"
    environment:
      VOXLLR_API_KEYS: ${VOXLLR_API_KEYS:?set a key}
      VOXLLR_DATABASE_URL: postgresql://voxllr@database/voxllr
      PGPASSWORD: ${POSTGRES_PASSWORD:?set a password}
    depends_on:
      database:
        condition: service_healthy
    stop_grace_period: 130s
    restart: unless-stopped

  database:
    image: postgres:17
    environment:
      POSTGRES_USER: voxllr
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set a password}
    volumes:
      - speakers:/var/lib/postgresql/data
    healthcheck:
      test: ["CMD", "pg_isready", "--host", "127.0.0.1", "--username", "voxllr"]
      interval: 3s
      retries: 20
    restart: unless-stopped

volumes:
  speakers:
