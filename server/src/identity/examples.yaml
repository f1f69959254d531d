apiVersion: sutler/v1
kind: IdentityProvider
metadata: {name: corp}
spec:
  issuer: https://login.example.com
  audiences: [sutler]
  clientID: sutler
  username: claims.email
  grants:
  - {when: '"platform" in claims.groups', role: admin}
  - {when: 'has(claims.team)', role: developer, namespaces: ['${claims.team}', '${claims.team}-*']}
