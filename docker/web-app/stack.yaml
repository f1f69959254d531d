apiVersion: sutler/v1
kind: Stack
metadata: {name: shop}
spec: {blueprint: web-app-1.0.0}
