// Stands in for the parts of Unity that TickmeshView uses.
using System;
using System.Collections.Generic;

namespace UnityEngine
{
    public class Object
    {
        public static readonly List<GameObject> Alive = new();

        public static GameObject Instantiate(GameObject original) => new GameObject { name = original.name };

        public static void Destroy(GameObject item) => Alive.Remove(item);
    }

    public sealed class GameObject : Object
    {
        public readonly Transform transform = new();
        public string name = "";

        public GameObject() => Alive.Add(this);
    }

    public class MonoBehaviour : Object
    {
        public readonly Transform transform = new();
    }

    public sealed class Transform
    {
        public Transform? parent;
        public Vector3 localPosition;
        public Quaternion localRotation;

        public void SetParent(Transform to, bool worldPositionStays) => parent = to;
    }

    public struct Vector3
    {
        public float x, y, z;

        public Vector3(float x, float y, float z) => (this.x, this.y, this.z) = (x, y, z);

        public static Vector3 operator /(Vector3 v, float by) => new(v.x / by, v.y / by, v.z / by);
    }

    public struct Quaternion
    {
        public static Quaternion Euler(float x, float y, float z) => default;
    }

    public static class Mathf
    {
        public const float Rad2Deg = 180 / MathF.PI;
    }

    public sealed class TooltipAttribute : Attribute
    {
        public TooltipAttribute(string tooltip) { }
    }
}
