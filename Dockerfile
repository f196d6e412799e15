# The Node release that `npm run test:node` runs. Some others refuse an IPv6 address in a certificate.
ARG NODE_IMAGE=node:24.16.0-slim

FROM ${NODE_IMAGE} AS build
WORKDIR /app
COPY package.json package-lock.json ./
# The `prepare` script builds, and the sources come later so that this layer stays cached.
RUN npm ci --ignore-scripts
COPY tsconfig.json rolldown.config.js ./
COPY src ./src
RUN npm run build:bundle && npm prune --omit=dev --ignore-scripts && chmod +x bundle/cli/main.js

FROM ${NODE_IMAGE}
# Node gives the heap half of the container's memory limit. Under a small limit it also shrinks the young generation
# to 1 MiB, which makes each review dearer. The chart, or your own NODE_OPTIONS, replaces this.
ENV NODE_ENV=production NODE_OPTIONS=--max-semi-space-size=4
# Each of the compiler's threads would otherwise keep the memory that it once needed.
ENV MALLOC_ARENA_MAX=1
COPY --from=build /app/node_modules /app/node_modules
COPY --from=build /app/package.json /app/package.json
COPY --from=build /app/bundle /app/dist
COPY presets /app/presets
COPY charts/scopegate/values.yaml charts/scopegate/values.schema.json /app/charts/scopegate/
# Node looks in /node_modules from every folder, so a module mounted anywhere imports the server's own copy.
RUN mkdir /node_modules && ln -s /app /node_modules/scopegate \
  && ln -s /app/dist/cli/main.js /usr/local/bin/scopegate
# A number, since the kubelet cannot check runAsNonRoot against a name.
USER 1000:1000
EXPOSE 9443 8081
ENTRYPOINT ["scopegate"]
CMD ["--help"]
